"""Classifying texts with a pretrained encoder, beside its peers: `python -m bench.pretrained`."""
