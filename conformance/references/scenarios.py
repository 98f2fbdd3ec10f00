"""The scenarios of a kernel that was made of a reference. What it computes decides which."""
