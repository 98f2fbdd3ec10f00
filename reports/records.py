"""The records of a results file: a header, one record for each cell, and a footer."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args

from msgspec import Meta

FORMAT = 1

Json: TypeAlias = dict[str, Any]
Digests: TypeAlias = dict[str, str]  # by path or name
Natural: TypeAlias = Annotated[int, Meta(ge=0)]
Seconds: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Verdict: TypeAlias = Literal["pass", "fail", "known", "unsupported", "not_run", "error"]

Kind: TypeAlias = Literal[
    "count",
    "shape",
    "dtype",
    "device",
    "lod",
    "value",
    "mutated_input",
    "overwritten_output",
    "overrun",
    "missing_output",
    "raised",
    "accepted_invalid",
    "crash",
    "hang",
    "memory",
]
FAILURE_KINDS: tuple[Kind, ...] = get_args(Kind)
LOSSES = ("crash", "hang", "memory")  # the kinds of failure that cost a worker

INVALID_PREFIX = "invalid_"
GIVEN_SHAPES = "given_shapes"  # the scenario of --shape
PRECISIONS = ("standard", "fast_math", "stepwise", "narrow_sums")  # the strictest first


def loosest(precisions: Iterable[str]) -> str:
    """One that this release does not know may allow anything."""
    return max(precisions, key=lambda name: [*PRECISIONS, name].index(name))


class SharedCases(NamedTuple):
    """The end of a cell's id. Cells that agree in it have the same cases, in any column."""

    kernel: str
    scenario: str
    dtype: str

    def __str__(self) -> str:
        return "/".join(self)


class CellId(NamedTuple):
    """The unit of selection and reporting. No part contains a slash."""

    backend: str
    device: str
    kernel: str
    scenario: str
    dtype: str

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def place(self) -> tuple[str, str]:
        """The key of its column."""
        return self.backend, self.device

    @property
    def shared_cases(self) -> SharedCases:
        return SharedCases(self.kernel, self.scenario, self.dtype)

    @property
    def tests_rejection(self) -> bool:
        """Whether the cell's inputs are invalid, so that it is scored apart from values."""
        return self.scenario.startswith(INVALID_PREFIX)


@dataclass
class Column:
    """One backend on one device."""

    backend: str
    device: str
    library: str = ""
    version: str = ""  # of the library, if known
    versions: dict[str, str] = field(default_factory=dict)
    hardware: str = ""
    absent: str | None = None  # why the device could not be used
    native: list[str] = field(default_factory=list)  # kernels; the others are composed
    flushes_subnormals: list[str] = field(default_factory=list)  # dtypes
    max_cases: int | None = None  # set when only the first cases of each cell were run
    # Of the command line, to load it again. None if no command can call it.
    options: list[str] | None = field(default_factory=list)
    precision: str = "standard"
    precisions: dict[str, str] = field(default_factory=dict)  # by kernel, where it is looser
    code: str = ""  # a digest of the Python source that loading it read, wherever that lay
    settings: dict[str, str] = field(default_factory=dict)  # the library's, that bear on results
    value_sets: int = 1  # above 1, cases that differ from the first only in values were run too
    preconditions: Json = field(default_factory=dict)  # the options', over the backend's own
    # Kernels whose invalid input is refused by a check of opconform's, before the library sees it.
    validated: list[str] = field(default_factory=list)

    def precision_of(self, kernel: str) -> str:
        return loosest([self.precision, self.precisions.get(kernel, self.precision)])


@dataclass
class Definition:
    """What the spec says of a kernel. It is kept here so that reports can show a user's own op."""

    call: str
    doc: str
    rules: dict[str, str]  # name to statement
    lacks_large_cases: bool = False  # as a user's op does without a family or a `shaped` builder
    family: str = ""  # if it has one
    planned: int = 0  # of its cells, in each column


@dataclass
class Header:
    seed: int
    spec_version: str
    date: str  # ISO 8601, in UTC
    opconform: str = ""  # its version
    selection: Json = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    kernels: dict[str, Definition] = field(default_factory=dict)
    planned: int = 0  # cells
    format: int = FORMAT
    build: str = ""  # a digest of opconform's source. Another build may have other cases.
    plan: str = ""  # a digest of the cells of all shards
    conditions: Digests = field(default_factory=dict)  # what else must be the same to resume
    code_files: Digests = field(default_factory=dict)  # read while the code under test was loaded
    folder: str = ""  # the working folder, from which a published report's paths start


@dataclass
class WrongElement:
    output: str  # such as "out", or "x_grad.1" in a list
    index: list[int]
    expected: Any  # written as in a case
    actual: Any
    allowed: str  # such as "exactly 2.0" or "1.99..2.01 or inf"


@dataclass
class Window:
    """Neighbouring elements of a tensor, whose rows are the lines of its last axis."""

    row: Natural
    column: Natural
    rows: list[list[Any]]  # written as in a case. None is a value that was not worked out.
    focus: Natural = 0  # which of those rows it is about


@dataclass
class Spread:
    """Where the wrong elements of one output lie."""

    output: str
    dtype: str
    shape: list[Annotated[int, Meta(ge=1, le=2**40)]]
    count: int
    first: list[int]  # in row-major order
    last: list[int]
    pattern: str  # such as "the last 7 columns of every row"
    unwritten: int  # of the wrong ones, those that hold what fresh memory was filled with
    map: list[Annotated[str, Meta(pattern=r"^[0-7c-h]*\Z")]]  # see maps.py
    expected: Window  # around a wrong element
    actual: Window
    is_wrong: Window


@dataclass
class Failure:
    kind: str
    message: str
    case: Json  # shrunk
    count: int = 1  # how many of the cell's cases failed in this way
    expected: Json | None = None  # outputs by name, written as inputs are; None if large or invalid
    actual: Json | None = None
    wrong: list[WrongElement] = field(default_factory=list)  # the first few
    dialect: str | None = None  # another reading of the kernel that the result matches
    known: str | None = None  # the reason given by the known-failure entry that covers it
    repeats: bool = True  # false if it did not occur when run alone in a fresh worker
    signal: str | None = None
    stderr: str = ""  # the end of it, for a crash or a hang
    reproducer: str = ""  # a standalone Python script
    wrong_count: int = 0  # elements of this case
    precision: str | None = None  # the first looser one that would accept the result
    wordings: list[str] = field(default_factory=list)  # of all the exceptions that it stands for
    spreads: list[Spread] = field(default_factory=list)  # of each output with wrong elements
    windows: dict[str, Window] = field(default_factory=dict)  # of inputs, near a wrong element


@dataclass
class Cell:
    id: CellId
    verdict: Verdict
    cases: int = 0  # really compared
    elements: int = 0  # judged conclusively
    failures: list[Failure] = field(default_factory=list)  # of each kind, a known and a new one
    inconclusive: int = 0  # elements whose error bound checks fewer than three bits
    excluded: int = 0  # cases that the backend declined before the call
    nondeterministic: int = 0  # cases that gave other results when repeated
    reason: str = ""  # for unsupported, not_run and error
    seconds: Seconds = 0.0
    returned: int = 0  # elements that came back. Only a huge cell leaves some unjudged.
    given_up: bool = False  # not run because of hangs or crashes in other cells
    code_files: Digests = field(default_factory=dict)  # first read during its calls
    repeats_left_out: int = 0  # calls that would have looked for a race, if there had been time
    strain: Share | None = None  # the largest error of a conclusive element, over its bound
    warnings: list[str] = field(default_factory=list)  # that the code under test gave first here
    exclusion: str = ""  # why the last of the excluded cases was


@dataclass
class StaleEntry:
    """A known failure that no longer occurs."""

    column: str  # backend/device
    place: str  # the file, and the entry in it
    kind: str
    reason: str
    fails_run: bool = False  # as --strict asks


@dataclass
class Footer:
    seconds: Seconds = 0.0
    stale: list[StaleEntry] = field(default_factory=list)
    stopped_early: bool = False  # at the first unexpected failure, as --exitfirst asks


@dataclass
class Results:
    """One results file. Without a footer, the run is incomplete."""

    header: Header
    cells: list[Cell] = field(default_factory=list)
    footer: Footer | None = None
    source: str = ""  # its path, as the user gave it

    def columns(self) -> dict[tuple[str, str], Column]:
        """By backend and device, with any that only the cells name."""
        declared = {
            (about.backend, about.device): replace(
                about, version=about.version or about.versions.get(about.library, "")
            )
            for about in self.header.columns
        }
        for cell in self.cells:
            if cell.id.place not in declared:
                declared[cell.id.place] = Column(*cell.id.place)
        return declared

    def code_files(self) -> set[tuple[str, str]]:
        """Each path and digest. A file that was edited during the run has two."""
        tables = [self.header.code_files, *(cell.code_files for cell in self.cells)]
        return {pair for table in tables for pair in table.items()}
