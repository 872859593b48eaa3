"""To be written."""

conv1d = conv2d = None  # to be written
