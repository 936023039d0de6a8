"""A table with an image in each row: a column for each pixel, or all of them in one cell."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wxb.errors import DataError
from wxb.text import listing
from wxb_trainer.datasets.arrays import from_arrays
from wxb_trainer.datasets.parts import Listing, Parts, part_in
from wxb_trainer.datasets.tables.rows import Row, split, text_of
from wxb_trainer.datasets.tables.values import NO_VALUE, Spellings

_FEWEST = 64
_MANY_NUMBERS = re.compile(rf'(?:"?\d{{1,3}}(?:\.0*)?"? *[,;\t| ] *){{{_FEWEST - 1}}}')
_PIXEL_HEADING = re.compile(r"(?i)(pixel|pix|px|p|)[ _]?\d+(x\d+)?")


def holds_pixels(file: Path) -> bool:
    if file.suffix.lower() not in (".csv", ".tsv"):
        return False
    with file.open(errors="replace") as stream:
        return bool(_MANY_NUMBERS.search(stream.read(200_000)))


def read(file: Path, label_column: str | None) -> Parts:
    """None at all, if the table has no labels."""
    lines = text_of(file).split("\n")
    first = next(n for n, line in enumerate(lines) if _MANY_NUMBERS.search(line))
    delimiter = max(",;\t|", key=lines[first].count)

    def row(n: int) -> Row:
        return next(
            (Row(n + 1, each.cells) for each in split(file, lines[n], delimiter)), Row(n + 1, [])
        )

    if ",".join(map(str, range(2, _FEWEST - 2))) in ",".join(row(first).cells[: _FEWEST + 2]):
        first += 1  # Headings that are the pixels' numbers.
    width = len(row(first).cells)
    header = next(
        (each.cells for each in map(row, range(first)[::-1]) if len(each.cells) == width), []
    )
    packed = [
        column for column, cell in enumerate(row(first).cells) if cell.count(" ") >= _FEWEST - 1
    ]
    named = [c for c, heading in enumerate(header) if _PIXEL_HEADING.fullmatch(heading)]
    named.sort(key=lambda c: [int(number) for number in re.findall(r"\d+", header[c])])
    pixels = packed or (named if header else list(range(width)))
    if len(pixels) == width and not _is_square(width):  # The label has no heading of its own.
        sample = [
            cells for _, cells in map(row, range(first, len(lines), 1 + len(lines) // 500)) if cells
        ]
        pixels.pop(_label_end(file, sample))
    others = [column for column in range(width) if column not in set(pixels)]
    parts = next((column for column in others if part_in(row(first).cell(column))), None)
    group = next(
        (column for column in others if header and header[column].lower() == "group"), None
    )
    label = _label_column(
        file, header, [column for column in others if column not in (parts, group)], label_column
    )
    if label is None:
        return {}

    found: dict[str, tuple[list[bytes], list[str], list[str]]] = {}
    spellings = Spellings(file)
    size = len(" ".join(row(first).cell(column) for column in pixels).split())
    for line, cells in (
        each for each in map(row, range(first, len(lines))) if each.cells and each.cells != header
    ):
        try:
            image = _bytes(cells[pixels[0]].split() if packed else [cells[c] for c in pixels])
            if len(cells) != width or len(image) != size or cells[label] in NO_VALUE:
                raise ValueError("its label or some of its pixels are missing, or it has too many")
        except (ValueError, IndexError) as error:
            raise DataError(
                f"{file.name}, line {line}, is not a label and {size:,} pixels from 0 to 255 "
                f"({error}). Mend the line, or delete it."
            ) from error
        images, labels, groups = found.setdefault(
            part_in("" if parts is None else cells[parts]) or "train", ([], [], [])
        )
        images.append(image)
        labels.append(re.sub(r"^(\d+)\.0*$", r"\1", cells[label]))
        spellings.check(labels[-1], line)
        groups += [] if group is None else [cells[group]]
    if not _is_square(size):
        raise DataError(
            f"{file.name} has {size:,} pixels in a row, which is no square grey image, so their "
            "order is unclear. Save them as an .npz of N×H×W×C."
        )
    return {part: partial(_listing, file, *each) for part, each in found.items()}


def _label_end(file: Path, rows: list[list[str]]) -> int:
    """0 or −1. Labels vary, but take few values. A corner pixel is constant, or takes many."""
    values = {end: {cells[end] for cells in rows} for end in (0, -1)}
    ends = [
        end
        for end in values
        if not all(value.partition(".")[0].isdecimal() for value in values[end])
    ]
    ends = ends or [
        end
        for end, inner in ((0, 1), (-1, -2))
        if 1 < len(values[end]) <= len(rows) / 2
        and 2 * sum(cells[end] == cells[inner] for cells in rows) <= len(rows) + 1
        and max(map(float, values[end])) <= 2 * len(values[end])
    ]
    if len(ends) != 1:
        raise DataError(
            f"It is unclear whether the label is first or last in {file.name}. Add a line of "
            "headings: label, and pixel1, pixel2 and so on."
        )
    return ends[0]


def _label_column(file: Path, header: list[str], others: list[int], name: str | None) -> int | None:
    if header:
        others = [column for column in others if header[column].lower() not in ("", "id", "index")]
        named = [column for column in others if header[column].lower() == (name or "label").lower()]
        if not named and (name or len(others) > 1):
            raise DataError(
                f"It is unclear which column of {file.name} holds the label. Give --label-column "
                f"with one of {listing([header[column] for column in others])}."
            )
        others = named or others
    return others[0] if others else None


def _bytes(cells: list[str]) -> bytes:
    try:
        return bytes(map(int, cells))
    except ValueError:
        return bytes(int(re.sub(r"\.0*$", "", cell)) for cell in cells)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _listing(file: Path, images: list[bytes], labels: list[str], groups: list[str]) -> Listing:
    side = math.isqrt(len(images[0]))
    pixels = np.frombuffer(b"".join(images), np.uint8).reshape(-1, side, side)
    return replace(from_arrays(pixels, np.array(labels)), groups=groups, layout=[file.name])
