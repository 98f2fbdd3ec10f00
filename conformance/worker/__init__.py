"""Backends in processes of their own, so that a crash or a hang is a result like any other."""
