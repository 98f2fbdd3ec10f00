"""The two ways in which the spec declines to give values."""

from dataclasses import dataclass


class InvalidInput(ValueError):
    """The input breaks a rule, and an implementation must reject it."""

    def __init__(self, rule: "Rule") -> None:
        super().__init__(f"{rule.name}: {rule.statement}")
        self.rule = rule


class Unspecified(ValueError):
    """An implementation may do anything with the input, so it is never sent one."""


@dataclass(frozen=True)
class Rule:
    """A named condition that valid input meets."""

    name: str
    statement: str

    def require(self, holds: object) -> None:
        if not holds:
            raise InvalidInput(self)


OUT_GRAD_SHAPE = Rule("out_grad_shape", "out_grad has the shape of the forward output.")
