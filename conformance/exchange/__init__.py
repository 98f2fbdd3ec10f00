"""Cases and outputs as files, for programs that the harness cannot call."""
