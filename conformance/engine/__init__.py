"""Planning yields cells, and running a cell yields a record."""
