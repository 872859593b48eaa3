"""To be written."""

MultiheadAttention = None  # to be written
