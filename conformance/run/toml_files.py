"""TOML files as people save them."""

import tomllib
from pathlib import Path
from typing import Any

from opconform.conformance.cases.files import read_text
from opconform.spec.errors import UsageError


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        # Editors of old ended lines with a bare carriage return, and joined files keep their marks.
        return tomllib.loads(text.replace("\r", "\n").replace("\n\ufeff", "\n"))
    except RecursionError:
        raise UsageError(f"{path}: the TOML is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def text_of(value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"expected a string in quotes, not {value!r}")
    return value


def texts_of(value: Any) -> list[str]:
    """One string, or a list of them."""
    return list(map(text_of, value if isinstance(value, list) else [value]))
