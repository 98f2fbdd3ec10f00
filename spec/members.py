"""A kernel's inputs and outputs by name, where each is one item or a list of them."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

Item = TypeVar("Item")


def members(named: Mapping[str, Item | list[Item]]) -> Iterator[tuple[str, Item]]:
    """Each single item with its name. Those in a list `x` are called `x.0`, `x.1` and so on."""
    for name, value in named.items():
        if isinstance(value, list):
            yield from ((f"{name}.{number}", item) for number, item in enumerate(value))
        else:
            yield name, value


def flattened(named: Mapping[str, Item | list[Item]]) -> list[Item]:
    """Each single item."""
    items: list[Item] = []
    for value in named.values():
        items += value if isinstance(value, list) else (value,)
    return items
