"""The default table model on awkward generated data: `python -m bench.awkward`."""
