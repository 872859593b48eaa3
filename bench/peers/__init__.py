"""The workloads again, for libraries that do not have PyTorch's API."""
