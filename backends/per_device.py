"""Declarations that differ from one kind of device to another."""

from typing import Any, TypeVar, cast

Value = TypeVar("Value")


def per_device(*, cpu: Value, **others: Value) -> Value:
    """A declaration by kind of device, as in `precision = per_device(cpu=..., cuda=...)`.

    A kind that is not named gets the value for the CPU.
    """
    return cast(Value, _PerDevice({"cpu": cpu, **others}))


def point_at(backend: object, device: str) -> None:
    """Make a backend answer for a device."""
    vars(backend)["checked_device"] = device  # it may be a frozen dataclass


def kind_of(device: str) -> str:
    """Without the number of the card."""
    return device.partition(":")[0]


class _PerDevice:
    """It has no __set__, so an instance can still replace the declaration by assignment."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __get__(self, backend: Any, owner: Any = None) -> Any:
        kind = kind_of((backend or owner).checked_device)
        return self._values.get(kind, self._values["cpu"])
