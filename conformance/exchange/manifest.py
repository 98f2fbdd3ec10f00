"""The list of an export's cases, by which a lost or altered one is noticed."""

import json
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from opconform.conformance.cases.files import json_values
from opconform.conformance.cases.to_json import case_to_json
from opconform.reports.reading import read_text, validated
from opconform.reports.records import Json
from opconform.spec.case import Case
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, at

FORMAT = 1
MANIFEST_FILE = "export.json"
CASE_FILE = "case.json"

_FOLDER = re.compile(rf"([^/\\]+)-({'|'.join(DTYPES)})-\d+")


@dataclass
class Manifest:
    format: int
    kernel: str
    seed: int
    scenarios: list[str]  # as they were asked for, as are the dtypes
    dtypes: list[str]
    max_cases: int | None
    checksums: dict[str, int]  # of each case, by the name of its folder
    preconditions: Json = field(default_factory=dict)


def folder_name(scenario: str, dtype: str, number: int) -> str:
    return f"{scenario}-{dtype}-{number:03}"


def scenario_and_dtype(name: str) -> tuple[str, str]:
    if not (found := _FOLDER.fullmatch(name)):
        raise UsageError(f"{name!r} is not the name of a case's folder")
    return found[1], found[2]


def case_text(case: Case) -> str:
    """The attributes come before any tensor, so a program finds them by searching for a name."""
    written = case_to_json(case)
    return json.dumps({"kernel": written["kernel"], "attrs": written["attrs"]} | written) + "\n"


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def write_manifest(root: Path, manifest: Manifest) -> None:
    (root / MANIFEST_FILE).write_text(json.dumps(vars(manifest), indent=1) + "\n")


def read_manifest(root: Path) -> Manifest:
    path = root / MANIFEST_FILE
    if not path.is_file():
        lack = f"it has no {MANIFEST_FILE}" if root.is_dir() else "there is no such folder"
        raise UsageError(
            f"{root} is not an export: {lack}. `opconform export KERNEL DIR` writes one."
        )
    values = [value for _, value in json_values(read_text(path), str(path))]
    with at(str(path)):
        if len(values) != 1 or not isinstance(values[0], dict) or "format" not in values[0]:
            raise UsageError("`opconform export` did not write this file")
        if (found := values[0]["format"]) != FORMAT:
            raise UsageError(f"the file has format {found!r}, and this release reads {FORMAT}")
        manifest = validated(Manifest, values[0])
        for name in manifest.checksums:
            scenario_and_dtype(name)
    return manifest
