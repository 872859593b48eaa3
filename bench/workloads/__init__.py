"""What is timed: each workload once, as a function of a library with PyTorch's API."""
