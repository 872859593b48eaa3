"""To be written."""

scaled_dot_product_attention = None  # to be written
