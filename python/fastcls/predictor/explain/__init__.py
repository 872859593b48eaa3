"""Explanations: each column's or word's contribution to a prediction. See docs/explanations.md."""
