"""The executable reference, in the standard library alone."""
