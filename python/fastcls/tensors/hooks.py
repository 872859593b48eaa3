"""To be written."""

register_hook = retain_grad = None  # to be written
