"""A table about images: which of its columns is the file, the label, the part and the group."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wxb.errors import DataError
from wxb.text import listing
from wxb_trainer.datasets.parts import part_in, words
from wxb_trainer.datasets.tables.finder import Finder, has_image_suffix
from wxb_trainer.datasets.tables.rows import Row, readings
from wxb_trainer.datasets.tables.values import NO_VALUE, Spellings, is_number, plainly

_LABEL = re.compile("labels?|class( name)?|category|target|choices?")
_SCORE = re.compile("score|probability|confidence")
_PART = re.compile(
    "((data|train test) ?)?(split|part|set|subset|usage|partition|phase)|is val(id)?"
)
_GROUP = re.compile("group( id)?")
_FILE = re.compile(r"((image|img|file|photo) ?(name|path|id)?|path|name)|(id)")
_BOOKKEEPING = re.compile(
    "|unnamed|index|(annotation )?id|annotator|(cre|upd)ated at|lead time|agreement|width|height"
)
_CONTROL = re.compile("[\x00-\x1f]")
_SEVERAL = re.compile(r"""\[["'].*,.*\]|\{".*""")
_FLAGS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}


class Entry(NamedTuple):
    path: str
    label: str
    part: str | None
    group: str


@dataclass(frozen=True)
class Table:
    file: Path
    header: Row
    body: list[Row]
    files: int
    """The column that names the images."""
    search: Callable[[str], list[str]]

    @cached_property
    def paths(self) -> list[str | None]:
        """Each row's image. A missing one that is named in full is reported when it is read."""
        paths = [self._path(row) for row in self.body]
        cells: dict[str | None, str] = {}
        for row, path in zip(self.body, paths, strict=True):
            cell = row.cell(self.files)
            if (
                path
                and cells.setdefault(path, cell) != cell
                and not Finder.plain(cell, self.file.parent)
            ):
                raise self._fault(row, f"names {cell!r}, but only {cells[path]!r} is here")
        return paths

    @cached_property
    def candidates(self) -> list[int]:
        """The columns that could hold the labels."""
        used = {column for row in self.body for column, cell in enumerate(row.cells) if cell}
        columns = sorted(used - {self.files, self._part_column})
        if self._is_one_hot(columns):  # Then "index" or "target" is a class like any other.
            return columns
        for unlikely in _BOOKKEEPING if self.header.cells else None, _GROUP:
            kept = [c for c in columns if not (unlikely and unlikely.fullmatch(self._heading(c)))]
            columns = kept or columns
        return columns

    @property
    def has_only_notes(self) -> bool:
        """It gives parts or groups, and nothing else."""
        are_groups = [_GROUP.fullmatch(self._heading(column)) for column in self.candidates]
        return all(are_groups) and (bool(are_groups) or self._part_column is not None)

    @property
    def is_plainly_labels(self) -> bool:
        """And not a model's guesses, nor some other fact about each image."""
        columns, headings = self.label_columns(None), map(self._heading, self.candidates)
        if not columns or any(map(_SCORE.fullmatch, headings)):
            return False
        is_named = _LABEL.fullmatch(self._heading(columns[0]))
        return bool(is_named) or len(columns) > 1 or not self.header.cells

    def column(self, name: str) -> int | None:
        spellings = [
            (cell.casefold(), cell.rpartition(".")[2].casefold()) for cell in self.header.cells
        ]
        return next(
            (column for column, each in enumerate(spellings) if name.casefold() in each), None
        )

    def label_columns(self, name: str | None) -> list[int]:
        """One column of labels, or several of 0 and 1. None, if it is unclear."""
        if name is not None:
            return [] if (column := self.column(name)) is None else [column]
        columns = self.candidates
        if self._is_one_hot(columns):
            return columns
        named = [column for column in columns if _LABEL.fullmatch(self._heading(column))]
        if len(named) > 1:  # A labelling tool's own guesses stand beside the person's answers.
            named = [
                c for c in named if not self.header.cell(c).startswith(("predictions.", "drafts."))
            ]
        if named or len(columns) < 2:
            return (named or columns) if len(named) < 2 else []
        if self.header.cells:
            flags = [row.cell(c).lower() in _FLAGS for row in self.body for c in columns]
            return columns if sum(flags) > 0.9 * len(flags) else []
        wordy = [c for c in columns if not all(is_number(row.cell(c)) for row in self.body)]
        return wordy if len(wordy) == 1 else []

    def unclear(self, name: str | None) -> DataError:
        if not self.candidates:
            return DataError(
                f"{self.file.name} has no labels. Put each image's class beside its file."
            )
        if not self.header.cells:
            remedy = "Add a line of headings, and call the labels' column 'label'."
        else:
            headings = [self.header.cell(column) for column in self.candidates]
            remedy = f"Give --label-column with one of {listing(headings, 12)}."
        cause = (
            f"has no column {name!r}"
            if name
            else "has several columns, and it is unclear which holds the label"
        )
        return DataError(f"{self.file.name} {cause}. {remedy}")

    def entries(self, columns: Sequence[int]) -> Iterator[Entry]:
        """With no `columns`, only the parts and the groups are wanted."""
        spellings = Spellings(self.file)
        groups = [
            c
            for c in range(len(self.header.cells))
            if _GROUP.fullmatch(self._heading(c)) and c not in columns
        ]
        for row, path in zip(self.body, self.paths, strict=True):
            if self.header.cells and any(row.cells[len(self.header.cells) :]):
                raise self._fault(
                    row,
                    "has more cells than there are headings",
                    "Put quotes round a value that holds the delimiter",
                )
            if path is None:
                raise self._fault(row, "has no usable file")
            part = None if self._part_column is None else self._part(row, self._part_column)
            label = self._label(row, columns) if columns else ""
            may_lack = part == "test" or len(columns) > 1 or self.file.suffix.lower() == ".json"
            if columns and label in NO_VALUE and may_lack:
                continue  # Test images, and a labelling tool's unfinished tasks, have no labels.
            if columns and (label in NO_VALUE or _CONTROL.search(label)):
                raise self._fault(row, "has no usable label")
            spellings.check(label, row.line)
            group = row.cell(groups[0]) if groups else ""
            yield Entry(path, label, part, "" if group in NO_VALUE else str(plainly(group)))

    @cached_property
    def _part_column(self) -> int | None:
        columns = (c for c in range(len(self.header.cells)) if _PART.fullmatch(self._heading(c)))
        return next((c for c in columns if any(self._part_or_none(r, c) for r in self.body)), None)

    def _is_one_hot(self, columns: list[int]) -> bool:
        marks = ([_FLAGS.get(row.cell(c).lower(), 2) for c in columns] for row in self.body)
        return len(columns) > 1 and bool(self.header.cells) and all(sum(m) == 1 for m in marks)

    def _part_or_none(self, row: Row, column: int) -> str | None:
        if self._heading(column).startswith("is "):
            return {0: "train", 1: "val"}.get(_FLAGS.get(row.cell(column).lower(), 2))
        return part_in(row.cell(column))

    def _heading(self, column: int) -> str:
        """In plain words. One in another script is left as it is."""
        heading = self.header.cell(column).rpartition(".")[2]
        return " ".join(words(heading)) or heading

    def _part(self, row: Row, column: int) -> str:
        if part := self._part_or_none(row, column):
            return part
        raise self._fault(row, "has no usable part (train, val or test)")

    def _label(self, row: Row, columns: Sequence[int]) -> str:
        label = row.cell(columns[0])
        if len(columns) > 1:
            if not all(row.cell(c).lower() in _FLAGS for c in columns):
                raise self._fault(row, "has a mark that is neither 0 nor 1")
            marked = [self.header.cell(c) for c in columns if _FLAGS[row.cell(c).lower()]]
            if len(marked) != 1:
                raise self._fault(
                    row,
                    f"marks {len(marked)} classes, and an image must have one",
                    "Mend the line, or choose one --label-column",
                )
            label = "" if marked[0].lower() in ("unlabeled", "unlabelled") else marked[0]
        if _SEVERAL.fullmatch(label):
            raise self._fault(row, "has several labels, and an image must have one")
        return unicodedata.normalize("NFC", label)

    def _path(self, row: Row) -> str | None:
        cell, folder = row.cell(self.files), self.file.parent
        if path := Finder.plain(cell, folder):
            return path
        found = self.search(cell)
        column = self._part_column
        part = part_in(self.file.stem if column is None else row.cell(column)) or "train"
        found = [path for path in found if path.startswith(f"{folder}/")] or found
        found = [
            path
            for path in found
            if part in map(part_in, path.removeprefix(str(folder)).split("/")[:-1])
        ] or found
        if len(found) > 1:
            raise self._fault(
                row, f"could mean any of {listing(found, 3)}", "Write each file's path"
            )
        missing = str(folder / cell.replace("\\", "/")) if has_image_suffix(cell) else None
        return found[0] if found else missing

    def _fault(
        self, row: Row, cause: str, remedy: str = "Mend the line, or delete it"
    ) -> DataError:
        cells = listing([cell[:60] for cell in row.cells])
        return DataError(f"{self.file.name}, line {row.line}, {cause}: {cells}. {remedy}.")


def open_table(file: Path, finder: Finder, scratch: Callable[[], Path]) -> Table | None:
    """None if no column names images."""
    ways = readings(file, scratch)

    def votes(search: Callable[[str], list[str]]) -> Counter[tuple[int, int]]:
        """For each reading and column: its different cells, by how surely they are images."""
        cells = {
            (w, c, cell)
            for w, way in enumerate(ways)
            for row in way.start
            if row.cells[1:]
            for c, cell in enumerate(row.cells)
        }
        counts: Counter[tuple[int, int]] = Counter()
        for way, column, cell in sorted(cells):
            is_here = bool(Finder.plain(cell, file.parent) or search(cell))
            counts[way, column] += 2 * is_here + has_image_suffix(cell)
        return +counts

    # Searching means listing the table's whole folder, so plain paths get the first try.
    is_plain = any(
        Finder.plain(cell, file.parent)
        for way in ways
        for row in way.start[:20]
        for cell in row.cells
    )
    search: Callable[[str], list[str]] = (lambda cell: []) if is_plain else finder.search
    if not (counts := votes(search)):
        return None
    (way, files), most = counts.most_common(1)[0]
    rows = ways[way].whole()

    def names_image(row: Row) -> bool:
        cell = row.cell(files)
        return has_image_suffix(cell) or bool(Finder.plain(cell, file.parent) or search(cell))

    header, body = _divided(rows, next(n for n, row in enumerate(rows) if names_image(row)))
    rivals = [column for (w, column), count in counts.items() if w == way and count > 0.75 * most]
    if len(rivals) > 1:  # Such as row numbers, beside images that are named by number.
        files = _file_column(file, header, body, rivals)
    return Table(file, header, body, files, search)


def _divided(rows: list[Row], first: int) -> tuple[Row, list[Row]]:
    """Above the first image stand perhaps a title, and then perhaps the headings."""
    above = [row for row in rows[:first] if sum(map(bool, row.cells)) > 1]
    known = [
        row
        for row in above
        if any(
            kind.fullmatch(" ".join(words(cell))) for cell in row.cells for kind in (_LABEL, _FILE)
        )
    ]
    header = (known or above or [Row(-1, [])])[-1]
    start = header.line + 1 if known else rows[first].line
    return header, [row for row in rows if row.line >= start and row.cells != header.cells]


def _file_column(file: Path, header: Row, body: list[Row], rivals: list[int]) -> int:
    def rank(column: int) -> int:
        match = _FILE.fullmatch(" ".join(words(header.cell(column).rpartition(".")[2])))
        return 0 if not match else 2 if match[1] else 1

    best = [column for column in sorted(rivals) if rank(column) == max(map(rank, rivals))]
    ends = ({row.cell(column).rpartition("/")[2] for column in best} for row in body)
    if any(len(names) > 1 for names in ends):
        raise DataError(
            f"{file.name} has several columns that name images. Head the right one 'file'."
        )
    return best[0]
