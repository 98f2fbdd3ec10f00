"""Kernels with one fault each, and correct ones that round differently, to test the harness."""
