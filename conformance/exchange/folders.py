"""The judgement of the files that a program left in one case's folder."""

import re
from pathlib import Path

from opconform.conformance.exchange.npy import read_output
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.judgement import Judgement
from opconform.conformance.worker.messages import Reply, Returned, Symptom
from opconform.spec.case import Case
from opconform.spec.formulas.formula import Output
from opconform.spec.kernel import Formulas


def judge_folder(folder: Path, case: Case, expected: Formulas, judge: Judge) -> Judgement:
    """The message of each symptom starts with the path of a file."""
    outputs: list[Returned] = []
    for name, formulas in expected.items():
        output = (
            _read_list(folder, name, formulas)
            if isinstance(formulas, list)
            else read_output(folder / f"{name}.npy", formulas)
        )
        if isinstance(output, Symptom):
            return Judgement([output])
        outputs.append(output)
    judgement = judge(case, expected, Reply(outputs[0] if len(outputs) == 1 else outputs))
    wrong = judgement.counts.first_wrong
    path = folder / f"{wrong[0].output}.npy" if wrong else folder
    judgement.symptoms = [Symptom(kind, f"{path}: {text}") for kind, text in judgement.symptoms]
    return judgement


def has_outputs(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / f"{name}{end}").exists() for name in names for end in (".npy", ".0.npy"))


def _read_list(folder: Path, name: str, formulas: list[Output]) -> list[Returned] | Symptom:
    paths = [folder / f"{name}.{number}.npy" for number in range(len(formulas))]
    arrays: list[Returned] = []
    for path, formula in zip(paths, formulas, strict=True):
        if isinstance(array := read_output(path, formula), Symptom):
            return array
        arrays.append(array)
    member = re.compile(rf"{re.escape(name)}(\.\d+)?\.npy")
    if extra := {path for path in folder.iterdir() if member.fullmatch(path.name)} - set(paths):
        return Symptom("count", f"{min(extra)} is not expected: {name} is a list of {len(paths)}")
    return arrays
