"""What a run is asked to do."""

import math
from dataclasses import dataclass, field

from opconform.backends.loading import Target
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.worker.worker import Limits
from opconform.reports.records import Json
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Kernel


@dataclass(frozen=True)
class Options:
    targets: tuple[Target, ...] = (Target("numpy"),)
    devices: tuple[str, ...] = ()  # none means all, here and in the next three
    kernels: tuple[str, ...] = ()
    scenarios: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    preconditions: Preconditions = field(default_factory=Preconditions)
    # If it was given as an object, since another kernel may take its name.
    defined: Kernel | None = None
    invalid: bool = True  # whether rejection is tested
    huge: bool = False
    quick: bool = False  # small cases only
    exitfirst: bool = False  # whether to stop at the first unexpected failure
    breadth_first: bool = False  # an order of the cells, for a run that may be cut short
    shard: tuple[int, int] | None = None
    ops: tuple[str, ...] = ()  # files or modules that define more kernels
    seed: int = 0
    budget: float | None = None
    examples: int | None = None  # of each drawn scenario, in the place of its own count
    timeout: float = 20
    memory: float = 4  # GiB that one call may take
    precision: str | None = None  # in the place of the one that each backend declares
    known: tuple[str, ...] = ()
    shipped_known: bool = True
    in_process: bool = False
    jobs: int = 1
    scheduler: str | None = None
    is_resumable: bool = False  # whether to note all that a later --resume must compare

    def __post_init__(self) -> None:
        for name in ("budget", "timeout", "memory", "jobs"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be a number above 0, not {value}")
        if self.precision is not None:
            precision_named(self.precision)
        if self.quick and self.huge:
            raise UsageError("choose one of --quick and --huge")
        if sum([self.in_process, self.jobs > 1, self.scheduler is not None]) > 1:
            raise UsageError("choose one of --in-process, --jobs and --scheduler")

    @property
    def backward(self) -> bool:
        return any(target.calling.backward for target in self.targets)

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory * 2**30)

    def to_replay(self) -> list[str]:
        """The words of a command line that bear on the verdict of a stored case."""
        words = [word for place in self.ops for word in ("--op", place)]
        for name in ("timeout", "memory"):
            if (limit := getattr(self, name)) != getattr(Options, name):
                words += [f"--{name}", f"{limit:g}"]
        if self.precision:
            words += ["--precision", str(precision_named(self.precision))]
        return words if self.shipped_known else [*words, "--no-shipped-known"]

    def selection(self) -> Json:
        """What decides the cells and their cases, for the header of the results."""
        chosen: Json = {
            name: list(getattr(self, name))
            for name in ("devices", "kernels", "scenarios", "dtypes")
        }
        chosen |= {"invalid": self.invalid, "huge": self.huge, "budget": self.budget}
        chosen |= {name: True for name in ("quick", "backward") if getattr(self, name)}
        chosen |= self.preconditions.written()
        return chosen | ({"shard": "{}/{}".format(*self.shard)} if self.shard else {})
