"""How a scenario becomes cases, and how a failing case becomes a small one."""
