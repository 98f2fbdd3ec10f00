"""A kernel's inputs and outputs by name, where each is one item, a list or None."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

Item = TypeVar("Item")


def members(named: Mapping[str, Item | list[Item] | None]) -> Iterator[tuple[str, Item]]:
    """Each single item with its name. Those in a list `x` are called `x.0`, `x.1` and so on."""
    for name, value in named.items():
        if isinstance(value, list):
            yield from ((f"{name}.{number}", item) for number, item in enumerate(value))
        elif value is not None:
            yield name, value


def flattened(named: Mapping[str, Item | list[Item] | None]) -> list[Item]:
    """Each single item."""
    items: list[Item] = []
    for value in named.values():
        if isinstance(value, list):
            items += value
        elif value is not None:
            items.append(value)
    return items
