"""Whether a result is one that a correct implementation may return."""
