"""Every operation, once, as a forward and a backward function over NumPy arrays.

This layer knows neither `Tensor` nor PyTorch. Each family has a module, named as its kernels are.
"""
