"""Made-up results, from a single cell to ten full columns."""

import random
from pathlib import Path

from opconform.reports.records import (
    Cell,
    CellId,
    Column,
    Definition,
    Failure,
    Footer,
    Header,
    Results,
    Spread,
    Window,
    WrongElement,
)
from opconform.reports.results_file import write_record
from opconform.spec.dtypes import NUMERIC
from opconform.spec.registry import all_kernels

DTYPES = [dtype.name for dtype in NUMERIC]
HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(1)> \"'&amp; ]]> [red]x[/bold] "
    "\x1b[2J\x00\ud800 \u202e ``` | \\| [a](b) @all **b** {{ 7*7 }} é\n# title"
)


def stored(shape, data, dtype="float32", **more):
    return {"dtype": dtype, "shape": shape, "data": data, **more}


def value_failure(dtype="float32", expected=2.0, actual=3.0, layout="contiguous", **more):
    fields = {
        "kind": "value",
        "message": f"out[0, 1] is {actual}; expected exactly {expected}",
        "case": {
            "kernel": "kron",
            "inputs": {
                "x": stored([1, 2], [1.0, 2.0], dtype, layout=layout),
                "y": stored([2, 1], [1.0, 5.0], dtype),
            },
            "attrs": {},
        },
        "expected": {"out": stored([2, 2], [1.0, expected, 5.0, 10.0], dtype)},
        "actual": {"out": stored([2, 2], [1.0, actual, 5.0, 10.0], dtype)},
        "wrong": [WrongElement("out", [0, 1], expected, actual, f"exactly {expected}")],
        "reproducer": "import numpy as np\n\nassert np.kron(1, 2) < 3\n",
    }
    return Failure(**fields | more)


def other_failure(kind, message, **more):
    return Failure(kind, message, value_failure().case, **more)


def cell(name, verdict=None, *failures, **more):
    """`name` is a cell's id, or its end: the rest is that of numpy/cpu/kron/random/float32."""
    parts = name.split("/")
    cell_id = CellId(*["numpy", "cpu", "kron", "random"][: 5 - len(parts)], *parts)
    verdict = verdict or "pass"
    if verdict in ("fail", "known") and not failures:
        failures = [value_failure(cell_id.dtype, known="on record" if verdict == "known" else None)]
    cases = 120 if verdict in ("pass", "fail", "known") else 0
    return Cell(cell_id, verdict, cases, cases * 20, list(failures), **more)


def run(*cells, version="1.0", source="results.jsonl", complete=True, columns=None, **header):
    places = dict.fromkeys(each.id[:2] for each in cells)
    columns = columns or [
        Column(b, d, b, version, hardware="Test CPU", native=["kron"]) for b, d in places
    ]
    fields = {"seed": 0, "spec_version": "1", "date": "2030-01-02T03:04:05Z", "planned": len(cells)}
    kernels = {
        name: Definition(
            each.call,
            each.doc,
            {rule.name: rule.statement for rule in each.rules},
            family=each.family,
        )
        for name, each in all_kernels().items()
        if name in {one.id.kernel for one in cells}
    }
    return Results(
        Header(**{"columns": columns, "kernels": kernels} | fields | header),
        list(cells),
        Footer(1.0) if complete else None,
        source,
    )


def save(results: Results, path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for record in filter(None, [results.header, *results.cells, results.footer]):
            write_record(file, record)
    return path


def hostile_run():
    """The same awkward text in every field that holds any."""
    name = HOSTILE.replace("/", "")
    failure = value_failure(
        HOSTILE,
        HOSTILE,
        HOSTILE,
        HOSTILE,
        message=HOSTILE,
        dialect=HOSTILE,
        signal=HOSTILE + "!",
        stderr=HOSTILE,
        reproducer=HOSTILE,
    )
    window = Window(0, 0, [[HOSTILE]])
    boxes = ["0f7" * 9]
    failure.spreads = [
        Spread(HOSTILE, HOSTILE, [27], 2, [1], [2], HOSTILE, 1, boxes, window, window, window)
    ]
    failure.windows = {"x": window}
    failure.case["attrs"] = {HOSTILE: HOSTILE}
    known = other_failure(HOSTILE, HOSTILE, known=HOSTILE)
    return run(
        cell("/".join([name] * 5), "fail", failure, known, nondeterministic=1, warnings=[HOSTILE]),
        cell(f"{name}/{name}/kron/random/int8", "error", reason=HOSTILE),
        cell(f"{name}/{name}/kron/random/int16", "unsupported", reason=HOSTILE),
        columns=[
            Column(name, name, HOSTILE, HOSTILE, {}, HOSTILE, None, [], [HOSTILE], 1, [HOSTILE]),
            Column("cupy", "cuda", absent=HOSTILE),
        ],
        kernels={name: Definition(HOSTILE, HOSTILE, {HOSTILE: HOSTILE}, family=HOSTILE)},
        selection={HOSTILE: HOSTILE},
        date=HOSTILE,
        source=HOSTILE,
        complete=False,
    )


def full_run(backend, version, failing):
    """A column of the size of a default run, in which so many cells fail, for 25 reasons."""
    chance = random.Random(f"{backend}{version}")
    kernels = sorted(all_kernels())
    widths = [11, 11, 11, 11, 11, 6, 6, 6, 4, 4, 4, 4, 3, 3, 3, 3, 3, 3] + [1] * 17
    scenarios = [f"scenario_name_{n}" for n in range(31)] + [f"invalid_rule_{n}" for n in range(4)]
    cells = [
        cell(f"{backend}/cpu/{kernel}/{scenario}/{dtype}")
        for kernel in kernels
        for scenario, width in zip(scenarios, widths, strict=True)
        for dtype in (DTYPES[7:] + DTYPES[:7])[:width]
    ]
    for each in chance.sample(cells, failing):
        defect = kernels.index(each.id.kernel) % 25
        known = f"Defect {defect} of {backend}" if defect % 3 else None
        each.verdict, each.failures = "known" if known else "fail", [_bulky(each, known, chance)]
    return run(*cells, version=version, source=f"{backend}-{version}.jsonl")


def _bulky(failed, known, chance):
    x, expected, actual = ([round(chance.uniform(-9, 9), 3) for _ in range(6)] for _ in range(3))
    dtype, kernel = failed.id.dtype, failed.id.kernel
    lines = [f"step_{n} = library.{kernel}(x, {hash((n, 1)) % 997}, '{dtype}')" for n in range(45)]
    return Failure(
        "value",
        f"out[0, 0] is {actual[0]}; expected exactly {expected[0]}",
        {"kernel": kernel, "inputs": {"x": stored([2, 3], x, dtype)}, "attrs": {"axes": [0, 1]}},
        expected={"out": stored([2, 3], expected, dtype)},
        actual={"out": stored([2, 3], actual, dtype)},
        wrong=[
            WrongElement("out", [0, n], expected[n], actual[n], f"exactly {expected[n]}")
            for n in range(3)
        ],
        known=known,
        reproducer="\n".join([f"x = {x}", *lines, f"assert out == {expected}"]),
    )
