"""From a failing case to what a person needs: a small input, the wrong values, and a script."""
