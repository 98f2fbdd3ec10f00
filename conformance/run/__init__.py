"""Running cells, each of which yields a record."""
