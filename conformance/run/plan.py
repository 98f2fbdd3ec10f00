"""From options to the cells of a run."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import opconform
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.fingerprints import build_digest, conditions_of, op_files
from opconform.conformance.run.known.entries import entries_for
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import (
    preconditions_of,
    require_some_met,
    selected_recipes,
    with_shapes_of,
)
from opconform.conformance.run.session import Session
from opconform.conformance.run.skip_broken import probe_cells_of
from opconform.conformance.run.subject import Subject
from opconform.conformance.worker.code_files import digest_of
from opconform.reports.records import CellId, Definition, Header, Json
from opconform.spec.errors import UsageError, unknown
from opconform.spec.kernel import SPEC_VERSION, Kernel
from opconform.spec.registry import kernel_named


class PlannedCell(NamedTuple):
    subject: Subject
    id: CellId


@dataclass
class Plan:
    header: Header
    subjects: list[Subject]
    cells: list[PlannedCell]
    suspects: Sequence[Json] = ()  # cases of the first cell. If one still fails, it is the answer.
    has_untried_ops: bool = False  # whether `try_user_ops` is still due, after the suspects


def plan(options: Options, executor: Executor) -> Plan:
    require_some_met(selected_recipes(options))  # before any worker starts
    executor.warm_up(options.targets)
    subjects = subjects_of(options, executor)
    cells: list[PlannedCell] = []
    whole: dict[str, None] = {}  # what the cells of all shards are made of
    for subject in subjects:
        unsharded = selected_recipes(options, subject.declared)
        offered = [one for one in unsharded if one.kernel.name in subject.declared.kernels]
        if (given := preconditions_of(options, subject.declared)) != options.preconditions:
            require_some_met(offered)
        subject.column.preconditions = with_shapes_of(offered, given).written()
        subject.probe_cells = probe_cells_of(subject, unsharded)
        cells += [
            PlannedCell(subject, subject.cell_id(one)) for one in _share_of(options, unsharded)
        ]
        whole |= dict.fromkeys([*map(str, unsharded), *given.options])
    header = header_of(options, subjects, [one.id for one in cells])
    header.plan = digest_of(*whole, *["quick"] * options.quick)
    if options.is_resumable:
        header.conditions, header.code_files = conditions_of(options), op_files(options)
        for subject in subjects:
            header.code_files |= subject.code_files
    return Plan(header, subjects, cells)


def _share_of(options: Options, recipes: list[Recipe]) -> list[Recipe]:
    number, total = options.shard or (1, 1)
    return recipes[number - 1 :: total]


def header_of(options: Options, subjects: Sequence[Subject], cells: Sequence[CellId]) -> Header:
    counts = Counter(cell_id.kernel for cell_id in cells if cell_id[:2] == cells[0][:2])
    return Header(
        options.seed,
        SPEC_VERSION,
        datetime.now(UTC).isoformat(timespec="seconds"),
        opconform.__version__,
        options.selection(),
        [subject.column for subject in subjects],
        {name: _definition(kernel_named(name), n) for name, n in counts.items()},
        len(cells),
        build=build_digest(),
    )


def _definition(kernel: Kernel, planned: int) -> Definition:
    rules = {rule.name: rule.statement for rule in kernel.rules}
    has_large = any(scenario.order == "covering" for scenario in scenarios_of(kernel).values())
    family = kernel.family if kernel.has_family else ""
    return Definition(kernel.call, kernel.doc, rules, not has_large, family, planned)


def subjects_of(options: Options, executor: Executor) -> list[Subject]:
    subjects: dict[str, Subject] = {}
    offered = set()
    for target in dict.fromkeys(options.targets):
        declared = executor.call("cpu", Session.declaration, target)
        offered |= set(declared.devices)
        devices = [device for device in options.devices if _is_among(device, declared.devices)]
        if options.devices and not devices:
            raise UsageError(
                f"{declared.name}: {unknown('device', options.devices[0], declared.devices)}"
            )
        for device in dict.fromkeys(devices or declared.devices):
            absent = executor.absent(device)
            place = "cpu" if absent else device
            subject = executor.call(place, Session.subject, target, device, absent)
            if devices and subject.column.absent:
                raise UsageError(f"{declared.name} cannot use {device}: {subject.column.absent}")
            if subject.name in subjects:
                raise UsageError(f"two backends are named {declared.name!r}")
            subject.column.preconditions = preconditions_of(options, declared).written()
            if subject.column.options:
                subject.column.options += options.preconditions.options
            entries_for(target, subject.column, options)  # a bad file stops the run early
            subjects[subject.name] = subject
    for device in options.devices:
        if not _is_among(device, sorted(offered)):
            raise unknown("device", device, offered)
    return list(subjects.values())


def _is_among(device: str, offered: Sequence[str]) -> bool:
    return device in offered or re.sub(r":\d+$", "", device) in offered
