"""TOML files, and the values that several of their keys take."""

import tomllib
from pathlib import Path
from typing import Any, TypeAlias

from opconform.reports.reading import MAX_TOML_BYTES, read_text
from opconform.spec.errors import UsageError

OneOrMore: TypeAlias = str | list[str]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except RecursionError:
        raise UsageError(f"{path}: the TOML is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def as_list(value: OneOrMore) -> list[str]:
    return [value] if isinstance(value, str) else value
