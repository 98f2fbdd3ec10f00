"""Fitting pieces of HTML into a number of bytes."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeAlias

from markupsafe import Markup

from opconform.reports.text import printable

Piece: TypeAlias = tuple[str, Markup]  # an anchor, and the HTML that belongs there

_HELD_BACK = 100_000  # more than the compressor keeps before it gives any output


@dataclass
class Pack:
    """Pieces that the page's script unpacks on demand: JSON, deflated, in base 64."""

    text: str = ""
    anchors: set[str] = field(default_factory=set)


def utf8_size(text: str) -> int:
    return len(text.encode())


def take_within(
    pieces: Iterator[Piece], room: int
) -> tuple[dict[str, Markup], Iterator[Piece] | None]:
    """The first pieces that fit, and the rest if there are any."""
    taken: dict[str, Markup] = {}
    for anchor, html in pieces:
        room -= utf8_size(html)
        if room < 0:
            return taken, chain([(anchor, html)], pieces)
        taken[anchor] = html
    return taken, None


def pack(sources: Iterable[Iterable[Piece]], room: int) -> Pack:
    """As many pieces as fit. Those of one finding are much alike, and shrink to very little."""
    compressor = zlib.compressobj(zlib.Z_BEST_COMPRESSION)
    packed = bytearray(compressor.compress(b"{"))
    anchors: set[str] = set()
    for anchor, html in chain.from_iterable(sources):
        if (len(packed) + _HELD_BACK) * 4 // 3 > room:
            break
        member = json.dumps({printable(anchor): html}, ensure_ascii=False)[1:-1]
        packed += compressor.compress(f"{',' if anchors else ''}{member}".encode())
        anchors.add(anchor)
    packed += compressor.compress(b"}") + compressor.flush()
    return Pack(base64.b64encode(packed).decode(), anchors)
