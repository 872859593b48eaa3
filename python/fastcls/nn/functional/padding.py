"""Padding."""

from fastcls.tensors.shapes import pad

__all__ = ["pad"]
