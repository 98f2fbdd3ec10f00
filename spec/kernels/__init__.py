"""One module for each family of kernels. Examples in the docstrings run as doctests."""
