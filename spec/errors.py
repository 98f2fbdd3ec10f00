"""The error for a request that cannot be carried out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import FrameSummary, walk_tb


class UsageError(Exception):
    """Bad input from the user. The message names the cause and needs no traceback."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put a place in front of any usage error from the block."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    """An error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"unknown {what} {name!r}. {hint}")


def innermost_frame(error: BaseException, in_file: Callable[[str], object]) -> FrameSummary | None:
    """The last place that an error passed through, among the files that are wanted."""
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        if in_file(frame.f_code.co_filename):
            return FrameSummary(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def describe_error(error: BaseException) -> str:
    text = str(error).strip()
    brief = text if len(text) <= 600 else f"{text[:300]} ... {text[-295:]}"
    return f"{type(error).__name__}: {brief}" if brief else type(error).__name__
