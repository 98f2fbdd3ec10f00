"""The commands that exchange files with another program: export and verify."""

import re
import shlex
from pathlib import Path

from opconform.backends.loading import Target
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.cli.outputs import Outputs
from opconform.conformance.exchange.export import export
from opconform.conformance.exchange.manifest import MANIFEST_FILE, read_manifest
from opconform.conformance.exchange.verify import Verification
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.run.known.entries import entries_for
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import header_of
from opconform.conformance.run.selection import dtype_pattern, load_ops, matching
from opconform.conformance.run.settings import options_from, split_commas
from opconform.conformance.run.shared_options import Settings
from opconform.reports.records import Column
from opconform.reports.text import counted
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError
from opconform.spec.registry import all_kernels, kernel_named

_DEVICE = "files"


def export_cases(name: str, root: Path, max_cases: int | None, settings: Settings) -> int:
    load_ops(settings.get("op", []))
    kernel = kernel_named(name)
    options = options_from(settings, kernels=(kernel.name,), invalid=False)
    manifest = export(kernel, root, options, max_cases)
    megabytes = sum(path.stat().st_size for path in root.glob("*/*")) / 1e6
    folders = counted(len(manifest.checksums), "case folder")
    command = shlex.join(["opconform", "verify", str(root), *_op_words(settings)])
    print(f"Wrote {folders} ({megabytes:,.1f} MB) to {root}, for {kernel.call}")
    print(f"Put each output beside its inputs, as {kernel.outputs[0]}.npy or, in a list, ", end="")
    print(f"{kernel.outputs[0]}.0.npy and so on. Then: {command}")
    return 0


def verify_outputs(root: Path, name: str, flushing: list[str], settings: Settings) -> int:
    with Outputs(settings, inputs=[root / MANIFEST_FILE]) as outputs:
        return _verify(root, name, flushing, settings, outputs)


def _verify(
    root: Path, name: str, flushing: list[str], settings: Settings, outputs: Outputs
) -> int:
    if not re.fullmatch(r"[^/\s]+", name):
        raise UsageError(f"--name takes a name without slashes or spaces, not {name!r}")
    manifest = read_manifest(root)
    load_ops(settings.get("op", []))
    if manifest.kernel not in all_kernels():
        raise UsageError(f"{root} has cases of {manifest.kernel!r}. Load that kernel with --op.")
    options = Options(
        kernels=(manifest.kernel,),
        scenarios=tuple(manifest.scenarios),
        dtypes=tuple(manifest.dtypes),
        preconditions=preconditions_from(manifest.preconditions),
        invalid=False,
        seed=manifest.seed,
        known=tuple(map(str, settings.get("known", []))),
    )
    patterns = list(map(dtype_pattern, split_commas(flushing)))
    column = Column(
        name,
        _DEVICE,
        flushes_subnormals=matching("dtype", patterns, DTYPES) if patterns else [],
        max_cases=manifest.max_cases,
        options=None,
        preconditions=manifest.preconditions,
        precision=str(precision_named(settings.get("precision", Column.precision))),
    )
    verification = Verification(root, manifest, column, entries_for(Target(name), column, options))
    header = header_of(options, [], list(verification.folders))
    header.columns = [column]
    return outputs.conclude(outputs.record(header, verification.records()), verification.advice())


def _op_words(settings: Settings) -> list[str]:
    return [word for place in settings.get("op", []) for word in ("--op", place)]
