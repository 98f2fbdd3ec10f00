"""The language in which a kernel says what each output element is, and its exact interpreter."""
