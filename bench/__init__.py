"""Benchmarks of fastcls beside PyTorch. README.md in this directory is the guide."""
