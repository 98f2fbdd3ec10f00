"""Words for results, shared by every output format."""
