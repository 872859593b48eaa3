"""The kernels inside other libraries. Each has a module, which imports that library."""
