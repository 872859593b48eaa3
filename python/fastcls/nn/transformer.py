"""To be written."""

TransformerEncoderLayer = TransformerEncoder = None  # to be written
