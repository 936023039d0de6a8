"""Progress bars, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from tqdm import tqdm

from wxb.text import printable

_shown = ContextVar("shown", default=False)


@contextmanager
def showing(shown: bool = True) -> Iterator[None]:
    """Bars are hidden outside such a block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def bar(
    title: str, total: int | None = None, unit: str = "images", **style: Any
) -> "tqdm[NoReturn]":
    return tqdm(
        desc=title,
        total=total,
        unit=f" {unit}",
        disable=not _shown.get(),
        mininterval=0.1 if sys.stderr.isatty() else 10,  # A log file keeps every redraw.
        **style,
    )


def note(text: str) -> None:
    """A line above the bars."""
    if _shown.get():
        tqdm.write(printable(text), sys.stderr)
