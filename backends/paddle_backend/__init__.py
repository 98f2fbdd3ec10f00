"""Paddle's own CPU kernels, in releases 2.6 to 3.3."""

from opconform.backends.paddle_backend.arrays import PaddleArrays
from opconform.backends.paddle_backend.backend import PaddleBackend
from opconform.backends.paddle_backend.views import PaddleViewsBackend

__all__ = ["PaddleArrays", "PaddleBackend", "PaddleViewsBackend"]
