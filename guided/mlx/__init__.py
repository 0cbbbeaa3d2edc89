"""Constrained generation with mlx-lm."""

from guided.packages import require

require("guided.mlx", "mlx", "mlx", "mlx_lm")
from guided.mlx.jobs import generate  # noqa: E402
from guided.mlx.processor import LogitsProcessor  # noqa: E402

__all__ = ["LogitsProcessor", "generate"]
