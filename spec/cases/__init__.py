"""Cases, and the JSON in which they are stored."""
