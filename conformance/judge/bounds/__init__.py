"""Error bounds, derived from the formula of each element."""
