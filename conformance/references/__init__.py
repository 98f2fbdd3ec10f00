"""A user's PyTorch or NumPy function, traced into formulas that the judge can evaluate."""
