"""To be written."""

Conv1d = Conv2d = None  # to be written
