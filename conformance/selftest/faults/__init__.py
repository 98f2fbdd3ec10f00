"""Faulty ports, one module for each family of kernels."""
