"""Data sets and loaders."""

from fastcls.utils import data

__all__ = ["data"]
