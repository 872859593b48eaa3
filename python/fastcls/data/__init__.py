"""From cells to the arrays that a model reads."""
