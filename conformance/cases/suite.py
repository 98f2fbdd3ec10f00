"""The scenarios of each kernel: those in `scenarios/`, and those that users define."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from opconform.conformance.cases import values
from opconform.conformance.cases.backward import backward_scenarios
from opconform.conformance.cases.ladder import USUAL_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.outline import ShapedBuilder
from opconform.conformance.cases.scenario import Builder, Scenario, Starts
from opconform.conformance.cases.shaped import shaped_scenarios
from opconform.conformance.cases.standard import standard_scenarios
from opconform.reports.records import INVALID_PREFIX
from opconform.spec.backward import BackwardKernel
from opconform.spec.case import Case
from opconform.spec.dtypes import ALL, BFLOAT16, FLOAT16, FLOAT32, INT8, UINT8, DType, dtype_named
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Kernel
from opconform.spec.registry import dialects_of, is_shipped, kernel_named

_PACKAGE = "opconform.conformance.scenarios"
_scenarios: dict[Kernel, dict[str, Scenario]] = {}
_families: dict[str, Callable[[Kernel], None]] = {}
_given_family: set[Kernel] = set()

LONGEST = 2**16 + 77

SizedBuilder = Callable[[Maker, int], Case]


class Suite:
    """Decorators that give scenarios to some kernels and their dialects.

    A scenario is a function from a Maker to a case, and takes its name and description from that
    function. `copying` names the kernels that only move data, which need fewer kinds of value.
    `only` limits a scenario to some of the kernels.
    """

    def __init__(self, *kernels: str | Kernel, copying: Collection[str] = ()) -> None:
        named = [kernel_named(one) if isinstance(one, str) else one for one in kernels]
        self.kernels = [each for one in named for each in (one, *dialects_of(one))]
        self._copying = copying
        self._without: Collection[str] = ()
        self._renamed: Mapping[str, str] = {}

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        *,
        copies: bool = False,
        without: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> "Suite":
        """For a family: one kernel alone, `without` the scenarios that do not suit it."""
        suite = cls(copying=[kernel.base_name] if copies else [])
        suite.kernels, suite._without, suite._renamed = [kernel], without, renamed or {}
        return suite

    def general(self, build: Builder) -> Builder:
        """Any small valid call. `random` and the value, layout and state scenarios come from it."""
        for kernel in self.kernels:
            copies = kernel.base_name in self._copying
            for scenario in standard_scenarios(kernel, _named(build), copies=copies):
                self._add(kernel, scenario)
        return build

    def shaped(self, build: ShapedBuilder) -> ShapedBuilder:
        """A valid call for any shape of rank 1 to 5, which its largest tensor has, or nearly.

        The scenarios of tiles, large tensors, axis orders, earlier calls and races come from it.
        """
        for kernel in self.kernels:
            for scenario in shaped_scenarios(kernel, build):
                self._add(kernel, scenario)
        return build

    def scenario(
        self,
        *,
        dtypes: Sequence[DType | str] = (FLOAT32,),
        possible: Sequence[DType | str] = ALL,
        only: Collection[str] = (),
        cases: int = USUAL_CASES,
        layouts: Sequence[str] = (),
    ) -> Callable[[Builder], Builder]:
        """Calls of one kind. The default plan has `dtypes`; --dtype chooses among `possible`.

        Each tensor takes one of the `layouts`, if there are any.
        """
        usual, possible = (list(map(dtype_named, names)) for names in (dtypes, possible))
        return self._decorator(only, usual=usual, possible=possible, cases=cases, layouts=layouts)

    def enumerated(self, *, only: Collection[str] = ()) -> Callable[[Builder], Builder]:
        """A small domain: every combination of the function's decisions is run."""
        return self._decorator(only, order="enumerated")

    def covering(
        self,
        starts: Starts,
        *,
        dtypes: Sequence[DType] = (FLOAT32,),
        possible: Sequence[DType] = ALL,
        only: Collection[str] = (),
    ) -> Callable[[Builder], Builder]:
        """One case for each list of first decisions, given as places among their options."""
        return self._decorator(
            only, order="covering", starts=starts, usual=dtypes, possible=possible
        )

    def huge(self, *, only: Collection[str] = ()) -> Callable[[Builder], Builder]:
        """Like `enumerated`, for more than 2^31 outputs. These run only when asked for."""
        return self._decorator(only, order="huge", usual=[UINT8], possible=[UINT8, INT8])

    def invalid(
        self, rule: str, *, enumerated: bool = False, starts: Starts = lambda *_: ()
    ) -> Callable[[Builder], Builder]:
        """Calls that break the named rule, for the kernels that have it."""
        having = [k for k in self.kernels if any(rule == one.name for one in k.rules)]
        if not having:
            raise UsageError(f"none of {self.kernels} has a rule named {rule!r}")

        def register(build: Builder) -> Builder:
            for kernel in having:
                (statement,) = {one.statement for one in kernel.rules if one.name == rule}
                about = f"Breaks the rule: {statement}"
                scenario = Scenario(INVALID_PREFIX + rule, about, build, rule=rule, starts=starts)
                _add(kernel, replace(scenario, order="enumerated") if enumerated else scenario)
            return build

        return register

    def sized(
        self, *, longest: int = LONGEST, only: Collection[str] = (), alone: bool = False
    ) -> Callable[[SizedBuilder], SizedBuilder]:
        """The function also takes a length, which goes to both sides of each power of two.

        The standard scenarios borrow it, unless it has a hazard of its own and must stand `alone`.
        """
        return self._sized(only, longest=longest, values=values.COUNTING, is_lent=not alone)

    def long_sums(
        self, *, longest: int = 4100, only: Collection[str] = ()
    ) -> Callable[[SizedBuilder], SizedBuilder]:
        """Like `sized`, for sums of that many 16-bit terms that must accumulate in float32."""
        narrow = (FLOAT16, BFLOAT16)
        return self._sized(
            only,
            longest=longest,
            values=values.ACCUMULATING,
            accumulate=FLOAT32,
            usual=narrow,
            possible=narrow,
        )

    def _sized(
        self, only: Collection[str], **settings: Any
    ) -> Callable[[SizedBuilder], SizedBuilder]:
        def register(sized: SizedBuilder) -> SizedBuilder:
            def build(make: Maker) -> Case:
                return sized(make, make.integer(1, settings["longest"]))

            self._register(replace(_named(sized), build=build, order="sized", **settings), only)
            return sized

        return register

    def _decorator(self, only: Collection[str], **settings: Any) -> Callable[[Builder], Builder]:
        def register(build: Builder) -> Builder:
            self._register(replace(_named(build), **settings), only)
            return build

        return register

    def _register(self, scenario: Scenario, only: Collection[str]) -> None:
        for kernel in self.kernels:
            if not only or kernel.name in only or kernel.base_name in only:
                self._add(kernel, scenario)

    def _add(self, kernel: Kernel, scenario: Scenario) -> None:
        if scenario.name not in self._without:
            _add(kernel, replace(scenario, name=self._renamed.get(scenario.name, scenario.name)))


def family(give: Callable[[Kernel], None]) -> Callable[[Kernel], None]:
    """Register the function that gives a kernel the scenarios of the family of its name."""
    _families[give.__name__] = give
    return give


def _named(build: Callable[..., Case]) -> Scenario:
    return Scenario(build.__name__, " ".join((inspect.getdoc(build) or "").split()), build)


def _add(kernel: Kernel, scenario: Scenario) -> None:
    if set(scenario.possible) & set(kernel.dtypes):
        if scenario.usual and not set(scenario.usual) & set(kernel.dtypes):
            scenario = replace(
                scenario, usual=[d for d in kernel.dtypes if d in scenario.possible][:1]
            )
        _scenarios.setdefault(kernel, {})[scenario.name] = scenario


def scenarios_of(kernel: Kernel) -> dict[str, Scenario]:
    """By name: `random` first, and those with invalid input last."""
    _import_shipped()
    if isinstance(kernel, BackwardKernel) and kernel not in _given_family:
        _given_family.add(kernel)
        _scenarios[kernel] = {}
        for scenario in backward_scenarios(scenarios_of(kernel.forward)):
            _add(kernel, scenario)
    if kernel not in _scenarios and not kernel.has_family:
        _scenarios[kernel] = _of_earlier_definition(kernel)
    if kernel not in _given_family and (family := _family_of(kernel)):
        _given_family.add(kernel)
        own = _scenarios.pop(kernel, {})
        _families[family](kernel)
        _scenarios.setdefault(kernel, {}).update(own)
    scenarios = _scenarios.get(kernel, {}).values()
    ordered = sorted(scenarios, key=lambda one: (one.name != "random", one.rule is not None))
    return {scenario.name: scenario for scenario in ordered}


def _of_earlier_definition(kernel: Kernel) -> dict[str, Scenario]:
    """A user may define an op again, as in a notebook, and leave its suite as it was."""
    earlier = [k for k in _scenarios if k.name == kernel.name and not is_shipped(k)]
    return dict(_scenarios[earlier[-1]]) if earlier and earlier[-1] not in _given_family else {}


def _family_of(kernel: Kernel) -> str | None:
    """A dialect that has neither a family nor a general builder takes the family of another."""
    if kernel.has_family:
        return kernel.family
    if "random" in _scenarios.get(kernel, {}):
        return None
    return next((other.family for other in dialects_of(kernel) if other.has_family), None)


@cache
def _import_shipped() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        importlib.import_module(f"{_PACKAGE}.{module.name}")
