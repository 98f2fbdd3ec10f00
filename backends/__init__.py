"""Implementations of the kernels, behind one protocol."""
