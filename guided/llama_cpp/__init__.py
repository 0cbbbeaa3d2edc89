"""Constrained generation with llama-cpp-python."""

from guided.packages import require

require("running a GGUF file", "llama-cpp", "llama_cpp")
from guided.llama_cpp.jobs import generate  # noqa: E402

__all__ = ["generate"]
