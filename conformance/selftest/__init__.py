"""Kernels with one fault each, and correct ones that round differently, to test the harness.

They overflow and make NaN freely, since a worker turns off NumPy's floating-point warnings.
"""
