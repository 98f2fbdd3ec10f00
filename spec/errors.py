"""The error for a request that cannot be carried out."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad input from the user. The message names the cause and needs no traceback."""


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    """An error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"unknown {what} {name!r}. {hint}")
