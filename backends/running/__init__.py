"""The worker's side of a run: loading a backend, and putting cases to it."""
