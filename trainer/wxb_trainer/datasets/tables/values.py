"""What a table's cells mean: no value, a number, or a label in one of several spellings."""

import unicodedata
from contextlib import suppress
from pathlib import Path

from wxb.errors import DataError

NO_VALUE = {"", "NaN", "nan", "NULL", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}


class Spellings:
    """Refuses a label that differs from an earlier one only as a slip of the hand would."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._usual: dict[str | float, str] = {}

    def check(self, label: str, line: int) -> None:
        if (usual := self._usual.setdefault(plainly(label), label)) != label:
            raise DataError(
                f"{self._file.name}, line {line}, has the label {label!r}, and an earlier line "
                f"has {usual!r}. Spell them alike if they are one class, or more differently "
                "if not."
            )


def plainly(label: str) -> str | float:
    """The same for ship, Ship and ship., or for 1 and 1.0. Single letters keep their case."""
    text = unicodedata.normalize("NFKC", label).rstrip(".") or label
    if is_number(text):
        return float(text)
    return text.casefold() if len(text) > 1 else text


def is_number(text: str) -> bool:
    with suppress(ValueError):
        return abs(float(text)) < 2**53 and "_" not in text
    return False
