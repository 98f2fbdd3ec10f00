"""The judgement of the files that a program left in one case's folder."""

import re
from pathlib import Path

from opconform.backends.running.packing import Packed, Returned
from opconform.conformance.exchange.npy import read_output
from opconform.conformance.judging.judge import Judge
from opconform.conformance.judging.judgement import Fault, Judgement
from opconform.spec.cases.case import Case
from opconform.spec.elements import Formula
from opconform.spec.kernel import Formulas


def judge_folder(folder: Path, case: Case, expected: Formulas, judge: Judge) -> Judgement:
    """The message of each fault starts with the path of a file."""
    outputs: list[Returned] = []
    for name, formulas in expected.items():
        if isinstance(formulas, list):
            output: Returned = _read_list(folder, name, formulas)
        else:
            output = read_output(folder / f"{name}.npy", formulas)
        if isinstance(output, Fault):
            return Judgement([output])
        outputs.append(output)
    judgement = judge(case, expected, (outputs[0] if len(outputs) == 1 else outputs, []))
    judgement.faults = [_located(folder, fault) for fault in judgement.faults]
    return judgement


def has_outputs(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / f"{name}{end}").exists() for name in names for end in (".npy", ".0.npy"))


def _read_list(folder: Path, name: str, formulas: list[Formula]) -> list[Packed] | Fault:
    paths = [folder / f"{name}.{number}.npy" for number in range(len(formulas))]
    arrays = []
    for path, formula in zip(paths, formulas, strict=True):
        if isinstance(array := read_output(path, formula), Fault):
            return array
        arrays.append(array)
    member = re.compile(rf"{re.escape(name)}(\.\d+)?\.npy")
    if extra := {path for path in folder.iterdir() if member.fullmatch(path.name)} - set(paths):
        return Fault("count", f"{min(extra)} is not expected: {name} is a list of {len(paths)}")
    return arrays


def _located(folder: Path, fault: Fault) -> Fault:
    path = folder / f"{fault.wrong[0].output}.npy" if fault.wrong else folder
    return fault._replace(message=f"{path}: {fault.message}")
