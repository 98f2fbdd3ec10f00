"""How a scenario becomes cases, and how a case is written to a file."""
