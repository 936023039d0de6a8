"""A CSV of file and label, as people and spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wxb.errors import DataError
from wxb.text import listing
from wxb_trainer.datasets.parts import PART_NAMES, Listing, Parts, numbered
from wxb_trainer.datasets.walk import IMAGE_SUFFIXES

SUFFIXES = ".csv", ".tsv", ".txt"
_LABEL_HEADINGS = {"label", "labels", "class", "class name", "category", "target"}
_PART_HEADINGS = {"split", "part", "set", "subset"}
_CONTROL = re.compile("[\x00-\x1f]")
_NO_VALUE = {"", "NaN", "nan", "NULL", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read(file: Path) -> Parts:
    rows, files = _rows(file)
    first = next(i for i, row in enumerate(rows) if _names_image(row.cell(files), file))
    # Above the first image stand perhaps a title, and then perhaps the headings.
    above = [row for row in rows[:first] if sum(map(bool, row.cells)) > 1]
    headed = [row for row in above if _LABEL_HEADINGS & {cell.lower() for cell in row.cells}]
    header = (headed or above or [_Row(0, [])])[-1]
    start = header.line + 1 if headed else rows[first].line
    body = [row for row in rows if row.line >= start and row.cells != header.cells]
    labels, parts = _other_columns(file, header, body, files)
    by_part: dict[str, list[tuple[str, str]]] = {}
    spellings: dict[str | float, str] = {}
    for row in body:
        path, label = row.cell(files), unicodedata.normalize("NFC", row.cell(labels))
        part = "train" if parts is None else PART_NAMES.get(row.cell(parts).lower())
        is_file = _names_image(path, file)
        if not is_file or label in _NO_VALUE or not part or _CONTROL.search(label):
            lacking = "file" if not is_file else "label" if part else "part (train, val or test)"
            raise DataError(
                f"{file.name}, line {row.line}, has no usable {lacking}: "
                f"{listing([cell[:60] for cell in row.cells])}. Mend the line, or delete it."
            )
        if (usual := spellings.setdefault(_plainly(label), label)) != label:
            raise DataError(
                f"{file.name}, line {row.line}, has the label {label!r}, and an earlier line has "
                f"{usual!r}. Spell them alike if they are one class, or more differently if not."
            )
        by_part.setdefault(part, []).append((path.replace("\\", "/"), label))
    return {part: partial(_listing, file, pairs) for part, pairs in by_part.items()}


def lists_images(file: Path) -> bool:
    """Whether a CSV that lies in a folder is about its images, in whatever encoding."""
    with file.open("rb") as stream:
        start = stream.read(20_000).lower()
    return any(suffix.encode() in start for suffix in IMAGE_SUFFIXES)


def _plainly(label: str) -> str | float:
    """The same for ship, Ship and ship., or for 1 and 1.0. Single letters keep their case."""
    text = unicodedata.normalize("NFKC", label).rstrip(".") or label
    with suppress(ValueError):
        if abs(number := float(text)) < 2**53 and "_" not in text:
            return number
    return text.casefold() if len(text) > 1 else text


def _listing(file: Path, pairs: list[tuple[str, str]]) -> Listing:
    paths, names = zip(*pairs, strict=True)
    return Listing([str(file.parent / path) for path in paths], *numbered(names), file.parent)


def _rows(file: Path) -> tuple[list[_Row], int]:
    """The rows that are not blank, split by the delimiter that best isolates the file column."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError("it has NUL bytes")
    except UnicodeError as error:
        raise DataError(
            f"{file.name} is not UTF-8 text ({error}). Save it as 'CSV UTF-8'."
        ) from error
    votes = Counter(
        (delimiter, column)
        for delimiter in ",;\t|"
        for row in _split(file, text[:20_000], delimiter)
        for column, cell in enumerate(row.cells)
        if len(row.cells) > 1 and _names_image(cell, file)
        for _ in range(1 + _exists(cell, file))
    )
    if not votes:
        raise DataError(
            f"{file.name} has no column of image files. Write a line for each image, such as "
            "'cats/1.png,cat', with paths relative to the CSV."
        )
    (delimiter, column), _ = votes.most_common(1)[0]
    return _split(file, text, delimiter), column


def _split(file: Path, text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise DataError(f"{file.name}, line {reader.line_num}, is not CSV: {error}.") from error
    return [row for row in rows if any(row.cells)]


def _names_image(cell: str, file: Path) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES) or _exists(cell, file)


def _exists(cell: str, file: Path) -> bool:
    return os.path.isfile(file.parent / cell.replace("\\", "/"))  # noqa: PTH113 (it never raises)


def _other_columns(
    file: Path, header: _Row, body: list[_Row], files: int
) -> tuple[int, int | None]:
    """The label's column and, if there is one, the part's."""
    used = {column for row in body for column, cell in enumerate(row.cells) if cell} - {files}
    headings = {column: header.cell(column).lower().replace("_", " ") for column in sorted(used)}
    if header.cells and (
        wide := next((r for r in body if any(r.cells[len(header.cells) :])), None)
    ):
        raise DataError(
            f"{file.name}, line {wide.line}, has more cells than there are headings. Put quotes "
            "round a value that holds the delimiter."
        )
    parts = next((column for column in headings if headings[column] in _PART_HEADINGS), None)
    others = [column for column in headings if column != parts]
    if others[1:] and others[0] == 0 and header.cells[:1] == [""]:  # The index that pandas writes.
        del others[0]
    named = [column for column in others if headings[column] in _LABEL_HEADINGS]
    if not others:
        raise DataError(f"{file.name} has no labels. Put each image's class beside its file.")
    if len(named or others) > 1:
        raise DataError(
            f"{file.name} has {len(others)} columns beside the files', and it is unclear which "
            "holds the label. Head exactly one of them 'label'."
        )
    return (named or others)[0], parts
