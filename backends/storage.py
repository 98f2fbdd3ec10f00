"""Filling flat storage, in any library whose arrays can be assigned to."""

from opconform.backends.protocol import Array


def fill_cyclically(storage: Array, pattern: Array) -> Array:
    """Repeat a flat pattern through flat storage, with no temporary. Returns the storage."""
    repeats, rest = divmod(len(storage), len(pattern))
    whole = len(storage) - rest
    storage[:whole].reshape(repeats, len(pattern))[...] = pattern
    storage[whole:] = pattern[:rest]
    return storage
