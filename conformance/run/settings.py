"""Options from `[tool.opconform]` in pyproject.toml, under those given directly."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from opconform.backends.loading import Target
from opconform.conformance.cases.files import read_text
from opconform.conformance.cases.from_json import require_keys
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import dtype_pattern
from opconform.conformance.run.toml_files import read_toml, text_of, texts_of
from opconform.spec.errors import UsageError, at

Settings = dict[str, Any]  # by the name of the command-line option, with underscores
_PASSED_ON = ("seed", "budget", "timeout", "memory", "jobs", "scheduler", "precision")
_PASSED_ON_FLAGS = ("invalid", "huge", "in_process", "shipped_known")


def settings_under(given: Mapping[str, Any], ignored: Collection[str] = ()) -> Settings:
    """What was not given is None or empty. The settings that are `ignored` do not apply."""
    chosen = {name: value for name, value in given.items() if value is not None and value != []}
    if chosen.get("in_process") or "scheduler" in chosen:
        ignored = [*ignored, "jobs"]
    return {k: v for k, v in _from_pyproject().items() if k not in ignored} | chosen


def options_from(settings: Settings, targets: Iterable[Target] = (), **fixed: Any) -> Options:
    backends = split_commas(settings.get("backend", ["numpy"]))
    chosen: dict[str, Any] = {"targets": tuple(targets) or tuple(map(Target, backends))}
    for name in ("device", "kernel", "scenario", "dtype"):
        chosen[f"{name}s"] = split_commas(settings.get(name, []))
    chosen |= {
        "ops": tuple(settings.get("op", [])),
        "known": tuple(map(str, settings.get("known", []))),
    }
    for name in (*_PASSED_ON, *_PASSED_ON_FLAGS):
        chosen |= {name: settings[name]} if name in settings else {}
    if "shard" in settings:
        chosen["shard"] = _shard(settings["shard"])
    return Options(**chosen | fixed)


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


def _from_pyproject() -> Settings:
    """From the nearest pyproject.toml. Paths in it start from its folder."""
    folders = [Path.cwd(), *Path.cwd().parents]
    nearest = next(
        (f / "pyproject.toml" for f in folders if (f / "pyproject.toml").is_file()), None
    )
    if nearest is None or "opconform" not in read_text(path := Path(os.path.relpath(nearest))):
        return {}
    tools = read_toml(path).get("tool")
    table = tools.get("opconform", {}) if isinstance(tools, dict) else {}
    settings: Settings = {}
    with at(f"{path}: [tool.opconform]"):
        require_keys(table, (), table if isinstance(table, dict) else ())
        for key, value in table.items():
            name = key.replace("-", "_")
            name = name.removesuffix("s") if name.removesuffix("s") in _READERS else name
            require_keys({name: value}, (), _READERS)
            if name in settings:
                raise UsageError(f"{name} is set twice")
            with at(key):
                settings[name] = _READERS[name](value, path.parent)
    return settings


def _typed(kind: Any, what: str, above_zero: bool = False) -> Callable[[Any, Path], Any]:
    def read(value: Any, _: Path) -> Any:
        is_kind = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
        if not is_kind or (above_zero and not value > 0):
            raise UsageError(f"expected {what}, not {value!r}")
        return value

    return read


def _names(value: Any, _: Path) -> list[str]:
    return texts_of(value)


def _references(value: Any, folder: Path) -> list[str]:
    """Names, modules, or files with or without :NAME after them."""
    return [str(folder / t) if re.search(r"\.py(:|$)", t) else t for t in texts_of(value)]


def _path(value: Any, folder: Path) -> Path:
    return folder / text_of(value)


_POSITIVE = _typed(int | float, "a number above 0", above_zero=True)
_FLAG = _typed(bool, "true or false")
_READERS: dict[str, Callable[[Any, Path], Any]] = {
    "backend": lambda value, folder: _references(list(split_commas(texts_of(value))), folder),
    "op": _references,
    "device": _names,
    "kernel": _names,
    "scenario": _names,
    "dtype": lambda value, _: list(map(dtype_pattern, split_commas(texts_of(value)))),
    "array": lambda value, _: text_of(value),
    "precision": lambda value, _: str(precision_named(text_of(value))),
    "seed": _typed(int, "a whole number"),
    "budget": _POSITIVE,
    "timeout": _POSITIVE,
    "memory": _POSITIVE,
    "jobs": _typed(int, "a whole number above 0", above_zero=True),
    "known": lambda value, folder: [_path(text, folder) for text in texts_of(value)],
    "strict": _FLAG,
    "invalid": _FLAG,
    "shipped_known": _FLAG,
    "out": _path,
    "html": _path,
    "junit": _path,
}
