"""Constrained generation with llama-cpp-python."""

from guided.packages import MissingPackageError, differences, require

require("running a GGUF file", "llama-cpp", "llama_cpp")
if any(differences({"llama_cpp:llama_log_get": "", "llama_cpp:llama_model_ftype": ""})):
    raise MissingPackageError(
        "guided needs llama-cpp-python 0.3.38 or newer: pip install --upgrade llama-cpp-python"
    )
from guided.llama_cpp.jobs import generate  # noqa: E402

__all__ = ["generate"]
