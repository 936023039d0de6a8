"""The files beside a folder's images: which are tables about them, and what each is good for."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer.datasets import tables
from wxb_trainer.datasets.parts import part_in
from wxb_trainer.datasets.structure import Labels, option_for
from wxb_trainer.datasets.tables.finder import Finder, has_image_suffix
from wxb_trainer.datasets.tables.table import Table, open_table
from wxb_trainer.datasets.walk import IMAGE_SUFFIXES, Folder
from wxb_trainer.options import Labelling

DEPTH = 3
_UNREADABLE = ".xlsx", ".xls", ".ods", ".mat", ".arrow"
_PROSE = re.compile(r"(?i)readme|licen[sc]e|copying|notice")
_GUESSES = re.compile(r"(?i)submission|^sample$|prediction|(?<![a-z])preds?(?![a-z])")
_ABOUT_LABELS = re.compile(r"(?i)label|annot|class|meta|truth|train|val|test")


def label_files(tree: Folder) -> Iterator[Path]:
    """Files that may hold labels. An image's own side file does not count."""
    stems: set[str] = set()
    for folder in tree.down_to(DEPTH):
        files = [
            Path(p) for p in folder.others if p.lower().endswith(tables.SUFFIXES + _UNREADABLE)
        ]
        if len(files) > 3 and not stems:
            stems = {Path(path).stem for path in tree.every_image}
        for file in files:
            if file.stem in stems or _PROSE.match(file.name) or not file.is_file():
                continue
            if (
                file.suffix.lower() != ".txt"
                or _ABOUT_LABELS.search(file.stem)
                or _mentions_images(file)
            ):
                yield file


def _mentions_images(file: Path) -> bool:
    """In whatever encoding."""
    with file.open("rb") as stream:
        start = stream.read(20_000).lower().replace(b"\0", b"")
    return any(suffix.encode() in start for suffix in IMAGE_SUFFIXES)


def about_images(
    file: Path, finder: Finder, tree: Folder, scratch: Callable[[], Path]
) -> Table | None:
    if file.suffix.lower() in _UNREADABLE or _GUESSES.search(file.stem):
        return None
    try:
        table = open_table(file, finder, scratch)
    except DataError:
        is_surely_labels = file.suffix.lower() in (".csv", ".jsonl") and _mentions_images(file)
        if is_surely_labels or (file.suffix.lower() == ".parquet" and not tree.every_image):
            raise
        return None
    if table is None:
        return None
    cells = {row.cell(table.files) for row in table.body[:1000]}
    here = [cell for cell in cells if Finder.plain(cell, file.parent) or table.search(cell)]
    # A few small numbers in any table can pass for the names of 1.jpg and 2.jpg.
    is_telling = not all(cell.isdecimal() for cell in here) or 4 * len(here) > max(
        8, min(1000, len(tree.every_image))
    )
    return (
        table
        if is_telling and (2 * len(here) > len(cells) or any(map(has_image_suffix, here)))
        else None
    )


def part_named(table: Table, root: Path) -> str | None:
    """By the table's own name, or its folder's."""
    return part_in(table.file.stem) or part_in(table.file.relative_to(root).parent.name)


def lacks_the_labels(table: Table, root: Path, tables: list[Table], name: str | None) -> bool:
    """A competition's test table has the training table's columns, less the one to be predicted."""
    if part_named(table, root) != "test":
        return False
    own = set(table.header.cells)
    wanted = ({t.header.cell(c) for c in t.label_columns(name) or t.candidates} for t in tables)
    is_one_hot = len(table.label_columns(None)) > 1  # It may lack a class, and so a column.
    return bool(own) and not is_one_hot and any(headings - own - {""} for headings in wanted)


def role_of(
    table: Table,
    tree: Folder,
    by_paths: dict[str, Labels],
    label_of: dict[str, str],
    labelling: Labelling,
) -> list[int] | None:
    """The columns that label its images; none if the paths do; None if it is of no use."""
    columns = table.label_columns(labelling.label_column)
    if labelling.label_column:
        return columns or None
    only_notes: list[int] | None = [] if table.header.cells else None
    known = [
        (label_of[p], row) for p, row in zip(table.paths, table.body, strict=True) if p in label_of
    ]
    if labelling.label_from or (known and table.has_only_notes):
        return only_notes
    if not table.candidates or (columns and not any(row.cell(columns[0]) for row in table.body)):
        return None
    if known and any(
        _agrees([(label, row.cell(c)) for label, row in known]) for c in columns or table.candidates
    ):
        return only_notes
    in_folders = [labels for labels in by_paths.values() if len(labels.classes) > 1]
    if not any(path in labels.of for labels in in_folders for path in table.paths):
        is_unlabelled = part_named(table, Path(tree.path)) == "test" and _is_constant(
            table, columns
        )
        if not columns and (table.header.cells or not known):
            raise table.unclear(None)
        return None if is_unlabelled else columns or None
    if len(columns) > 1 and all(
        entry.label == label_of.get(entry.path) for entry in table.entries(columns)
    ):
        return []
    [home] = [folder for folder in tree.down_to(DEPTH) if folder.path == str(table.file.parent)]
    if home.name in label_of.values() or not (columns or table.header.cells):
        return None
    if all(_names_each_image(table, column) for column in table.candidates):
        return None
    # labels.csv beside images/, whose own folders may be cameras or days.
    if len(home.filled) < 2 and table.is_plainly_labels and 2 * len(known) >= len(label_of):
        return columns
    path, label = next(iter(in_folders[0].of.items()))
    folders = option_for(
        unicode_name(path.removeprefix(tree.path)).partition(f"/{label}/")[0].count("/")
    )
    heading = table.header.cell((columns or table.candidates)[0])
    own = (
        f"--label-column {heading!r}"
        if len(columns) < 2 and heading
        else "the table itself as DATA"
    )
    raise DataError(
        f"{table.file.name} labels the images differently from their folders. To use the table, "
        f"give {own}; to use the folders, {folders}."
    )


def _agrees(pairs: list[tuple[str, str]]) -> bool:
    """Whether a column repeats the folders' names, or numbers them."""
    distinct = set(pairs)
    if all(value.isdecimal() for _, value in distinct):
        return len(distinct) == len(dict(distinct)) == len({value for _, value in distinct})
    return all(
        re.sub(r"\W|_", "", a).casefold() == re.sub(r"\W|_", "", b).casefold() for a, b in distinct
    )


def _is_constant(table: Table, columns: list[int]) -> bool:
    """A competition's test table may have a placeholder, such as 0, for every label."""
    values = {row.cell(column) for row in table.body for column in columns}
    return len(table.body) > 1 and len(values) == 1 and values < {"0", "-1", "?", "unknown"}


def _names_each_image(table: Table, column: int) -> bool:
    """As captions and ids do, and classes do not."""
    return len({row.cell(column) for row in table.body}) > max(5, 0.9 * len(table.body))
