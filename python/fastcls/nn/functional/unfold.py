"""To be written."""

unfold = None  # to be written
