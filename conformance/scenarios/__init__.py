"""The scenarios that shipped kernels have beyond those of their families, in `families/`."""
