"""Users' text, made safe to show."""

import re
import unicodedata
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal written as an escape."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def unicode_name(name: str) -> str:
    """A file's name as valid Unicode: bytes that are not UTF-8 are written as escapes."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def listing(names: Sequence[str], most: int = 8) -> str:
    """'a', 'b', 'c' and 7 more"""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def columns(text: str) -> int:
    """The width of `text` in a terminal, where a Chinese character takes two cells."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def span(interval: tuple[float, float]) -> str:
    return f"{100 * interval[0]:.1f}–{interval[1]:.1%}"
