"""Which cells of an earlier run still hold."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from opconform.conformance.cases.preconditions import OPTIONS
from opconform.conformance.worker.code_files import UNSEEN, current_digests
from opconform.reports.records import LOSSES, Cell, Header, Results
from opconform.spec.errors import UsageError

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")
# A library names the functions that it calls. These read files or variables, or start programs.
_REACHING_OUT = re.compile(
    rb"(open(at)?(64)?(_2)?|getenv|environ|system|exec[lv]p?e?|spawnp?|connect|ModuleLoad)\0"
    rb"|filebuf|fstream"
)
_SYSTEM = ("/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/", f"{sys.base_prefix}/lib/")


def require_same_request(earlier: Results, header: Header) -> None:
    """Another seed or selection is more likely a slip than a wish to start again."""

    def terms(of: Header) -> dict[str, object]:
        backends = [(c.backend, c.device, c.version, bool(c.absent)) for c in of.columns]
        mine = {"seed": of.seed, "release of opconform": of.opconform, "backends": backends}
        optional = {
            name: of.selection.get(name) for name in ("shard", "quick", "backward", *OPTIONS)
        }
        return mine | of.selection | optional

    for what, now in terms(header).items():
        if (then := terms(earlier.header).get(what)) != now:
            raise UsageError(
                f"cannot resume {earlier.source}: its {what} was {then}, and is now {now}"
            )


def change_since(earlier: Results, header: Header, environment: Mapping[str, str]) -> str | None:
    """What has changed that could change a verdict, if anything has."""
    then = earlier.header
    if (then.build, then.plan) != (header.build, header.plan):
        return "opconform or its scenarios"
    for what, digest in header.conditions.items():
        if then.conditions.get(what) != digest:
            return what
    read = earlier.code_files()
    now = current_digests({path for path, _ in read}, environment)
    changed = {path for path, digest in read if now[path] != digest}
    if changed := changed or {path for path, _ in header.code_files.items() - read}:
        return min(changed)
    # Jobs on another machine may go on with a run.
    old, new = ([replace(c, hardware="") for c in one.columns] for one in (then, header))
    return None if old == new else "the options or the backend's declarations"


def blind_spot(earlier: Results) -> str | None:
    """What the code under test does that could hide a change in it, if it does any such thing."""
    for name, digest in sorted(earlier.code_files()):
        if name.startswith(UNSEEN):
            return name.removeprefix(UNSEEN)
        is_own_library = digest and _LIBRARY.search(name) and not name.startswith(_SYSTEM)
        if is_own_library and _REACHING_OUT.search(Path(name).read_bytes()):
            return f"loads {name}, which can read files or variables"
    return None


def kept_cells(earlier: Results) -> list[Cell]:
    """A cell without an answer gets another try, as does one whose worker died with its reads."""
    return [
        cell
        for cell in earlier.cells
        if cell.verdict not in ("error", "not_run")
        and not any(failure.kind in LOSSES for failure in cell.failures)
    ]
