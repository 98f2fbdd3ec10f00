"""Which cells of an earlier run still hold."""

from dataclasses import replace

from opconform.conformance.worker.code_files import file_digests
from opconform.reports.records import Cell, Header, Results
from opconform.spec.errors import UsageError


def require_same_request(earlier: Results, header: Header) -> None:
    """Another seed or selection is more likely a slip than a wish to start again."""

    def terms(of: Header) -> dict[str, object]:
        backends = [(c.backend, c.device, c.version, bool(c.absent)) for c in of.columns]
        mine = {"seed": of.seed, "release of opconform": of.opconform, "backends": backends}
        return mine | of.selection | {name: of.selection.get(name) for name in ("shard", "quick")}

    for what, now in terms(header).items():
        if (then := terms(earlier.header).get(what)) != now:
            raise UsageError(
                f"cannot resume {earlier.source}: its {what} was {then}, and is now {now}"
            )


def change_since(earlier: Results, header: Header) -> str | None:
    """What has changed that could change a verdict, if anything has."""
    then = earlier.header
    if (then.build, then.plan) != (header.build, header.plan):
        return "opconform or its scenarios"
    for what, digest in header.conditions.items():
        if then.conditions.get(what) != digest:
            return what
    read = earlier.code_files()
    now = file_digests({path for path, _ in read})
    changed = {path for path, digest in read if now.get(path) != digest}
    if changed := changed or {path for path, _ in header.code_files.items() - read}:
        return min(changed)
    # Jobs on another machine may go on with a run.
    old, new = ([replace(c, hardware="") for c in one.columns] for one in (then, header))
    return None if old == new else "the options or the backend's declarations"


def kept_cells(earlier: Results) -> list[Cell]:
    """A cell that gave no answer gets another try."""
    return [cell for cell in earlier.cells if cell.verdict not in ("error", "not_run")]
