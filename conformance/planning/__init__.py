"""From what the user asks for to the cells of a run."""
