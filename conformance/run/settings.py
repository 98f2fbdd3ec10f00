"""Options from `[tool.opconform]` in pyproject.toml, under those given directly."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType, defstruct, to_builtins

from opconform.backends.loading import Calling, Target
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import dtype_pattern
from opconform.conformance.run.shared_options import OUTPUTS, PRECONDITIONS, SHARED
from opconform.conformance.run.toml_files import OneOrMore, as_list, read_toml
from opconform.reports.reading import validated
from opconform.spec.errors import UsageError, at

Settings = dict[str, Any]  # by the name of the command-line option, with underscores
# These go to Options as they are, under the same name.
_PASSED_ON = (SHARED.keys() & {one.name for one in fields(Options)}) - {"known", "shard"}
_WRITTEN_AS: dict[object, Any] = {
    list[str]: OneOrMore,
    list[Path]: OneOrMore,
    Path: str,
    float: Annotated[float, Meta(gt=0)],
}
_RANGES = {"jobs": Annotated[int, Meta(gt=0)], "standby": Annotated[float, Meta(ge=0)]}


def _setting_type(name: str) -> Any:
    if name in PRECONDITIONS:
        return Any  # `preconditions_from` reads them
    kind = _RANGES.get(name, SHARED[name].type)
    return _WRITTEN_AS.get(kind, kind) | UnsetType


_Table = defstruct(
    "_Table",
    [(name, _setting_type(name), UNSET) for name, one in SHARED.items() if one.is_setting],
    forbid_unknown_fields=True,
)


def settings_under(given: Mapping[str, Any], ignored: Collection[str] = ()) -> Settings:
    """What was not given is None or empty. The settings that are `ignored` do not apply."""
    chosen = {name: value for name, value in given.items() if value is not None and value != []}
    if chosen.get("in_process") or "scheduler" in chosen:
        ignored = [*ignored, "jobs"]
    return {k: v for k, v in _from_pyproject().items() if k not in ignored} | chosen


def options_from(settings: Settings, targets: Iterable[Target] = (), **fixed: Any) -> Options:
    backends = split_commas(settings.get("backend", ["numpy"]))
    chosen: dict[str, Any] = {
        "targets": called_as(settings, tuple(targets) or map(Target, backends))
    }
    for name in ("device", "kernel", "scenario", "dtype"):
        chosen[f"{name}s"] = split_commas(settings.get(name, []))
    chosen |= {
        "preconditions": preconditions_from(settings),
        "ops": tuple(settings.get("op", [])),
        "known": tuple(map(str, settings.get("known", []))),
    }
    chosen |= {name: settings[name] for name in _PASSED_ON if name in settings}
    if not 0 <= settings.get("standby", 0) < math.inf:
        raise UsageError(f"standby must be 0 or a number above it, not {settings['standby']}")
    if "shard" in settings:
        chosen["shard"] = _shard(settings["shard"])
    return Options(**chosen | fixed)


def called_as(settings: Settings, targets: Iterable[Target]) -> tuple[Target, ...]:
    settings = settings | {"fixed_attrs": tuple(preconditions_from(settings).attrs)}
    calling = Calling(**{name: settings[name] for name in Calling._fields if settings.get(name)})
    return tuple(replace(target, calling=calling) for target in targets)


def split_commas(values: Iterable[str]) -> tuple[str, ...]:
    words = tuple(word.strip() for value in values for word in value.split(",") if word.strip())
    if values and not words:
        raise UsageError("an option was given an empty name")
    return words


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(found[1]), int(found[2])


def output_paths_set() -> Settings:
    """The settings that name outputs, even where another setting is a mistake."""
    path, table = _nearest_table()
    return {name: path.parent / table[name] for name in OUTPUTS if type(table.get(name)) is str}


def _nearest_table() -> tuple[Path, dict[str, Any]]:
    """The nearest pyproject.toml, and our table in it, with each key in its one spelling."""
    files = [folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents)]
    if (nearest := next(filter(Path.is_file, files), None)) is None:
        return files[0], {}
    path = Path(os.path.relpath(nearest))
    tools = read_toml(path).get("tool")
    written = tools.get("opconform", {}) if isinstance(tools, dict) else {}
    table = {}
    with at(f"{path}: [tool.opconform]"):
        for key, value in validated(dict[str, Any], written).items():
            name = key.replace("-", "_")
            singular = name.removesuffix("s")
            name = singular if singular in _Table.__struct_fields__ else name
            if name in table:
                raise UsageError(f"{name} is set twice")
            table[name] = value
    return path, table


def _from_pyproject() -> Settings:
    path, table = _nearest_table()
    with at(f"{path}: [tool.opconform]"):
        settings: Settings = to_builtins(validated(_Table, table))
        for name in sorted(settings.keys() & _MEANINGS):
            with at(name):
                settings[name] = _MEANINGS[name](settings[name], path.parent)
        preconditions_from(settings)
    return settings


def _references(texts: Iterable[str], folder: Path) -> list[str]:
    """Names, modules, or files with or without :NAME after them."""
    return [str(folder / text) if re.search(r"\.py(:|$)", text) else text for text in texts]


# From a value and the folder of its file, where paths start, to what the option would give.
_MEANINGS: dict[str, Callable[[Any, Path], Any]] = {
    "backend": lambda value, folder: _references(split_commas(as_list(value)), folder),
    "op": lambda value, folder: _references(as_list(value), folder),
    "dtype": lambda value, _: list(map(dtype_pattern, split_commas(as_list(value)))),
    "precision": lambda value, _: str(precision_named(value)),
    "known": lambda value, folder: [folder / text for text in as_list(value)],
    **dict.fromkeys(("device", "kernel", "scenario"), lambda value, _: as_list(value)),
    **dict.fromkeys(OUTPUTS, lambda value, folder: folder / value),
}
