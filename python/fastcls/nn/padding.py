"""To be written."""

ZeroPad2d = None  # to be written
