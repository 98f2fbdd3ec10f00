"""The scenarios of the shipped kernels, one module for each family."""
