"""Small pieces of prose, and the taming of text that comes from elsewhere."""

import re
from collections.abc import Iterable

# Control codes drive terminals and are illegal in XML; surrogates cannot be encoded; and
# direction overrides make a command read differently from what is copied.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text with unprintable characters spelled out. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def one_line(text: str, limit: int = 200) -> str:
    return clipped(" ".join(text.split()), limit)


def last_lines(text: str, count: int) -> list[str]:
    return [clipped(line, 300) for line in text.rstrip().split("\n")[-count:]] if text else []


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], limit: int = 4) -> str:
    """The distinct names in order, as many as fit the limit."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= limit:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: limit - 1])} and {len(distinct) - limit + 1:,} more"
