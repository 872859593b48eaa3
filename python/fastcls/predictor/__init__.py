"""Saved classifiers: their form as data, and the `Predictor` that runs one."""

from fastcls.predictor.explanation import Explanation
from fastcls.predictor.predictor import Predictor

__all__ = ["Explanation", "Predictor"]
