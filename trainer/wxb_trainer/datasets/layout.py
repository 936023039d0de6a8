"""The one step that decides where a data set's labels and parts are. It reads no image.

The labels are, in this order: what --label-from or --label-column says; arrays; class folders, if
no table contradicts them; tables; file names. A label file is used, refused, or named as not used.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from wxb.errors import DataError
from wxb.text import listing, unicode_name
from wxb_trainer.datasets import cifar, idx, tables
from wxb_trainer.datasets.parts import Listing, Parts, Skipped, numbered, part_in
from wxb_trainer.datasets.structure import Labels, Structure, Unclear, option_for
from wxb_trainer.datasets.tables import pixels
from wxb_trainer.datasets.tables.finder import Finder, has_image_suffix
from wxb_trainer.datasets.tables.table import Entry, Table, open_table
from wxb_trainer.datasets.walk import IMAGE_SUFFIXES, Folder, scan
from wxb_trainer.options import Labelling

Scratch = Callable[[], Path]
"""Gives a temporary folder, for images that a table holds."""

_DEPTH = 3
_UNREADABLE = ".xlsx", ".xls", ".ods", ".mat", ".arrow"
_PROSE = re.compile(r"(?i)readme|licen[sc]e|copying|notice")
_ABOUT_LABELS = re.compile(r"(?i)label|annot|class|meta|truth|train|val|test")


def read_table(file: Path, labelling: Labelling, scratch: Scratch) -> Parts:
    """A table that the user named."""
    if labelling.label_from:
        raise DataError(f"--label-from is for a folder. Give the folder, or let {file.name} label.")
    if pixels.holds_pixels(file):
        if parts := pixels.read(file, labelling.label_column):
            return parts
        raise DataError(f"{file.name} has pixels but no labels. Add a column headed 'label'.")
    table = open_table(
        file, Finder(file.parent, lambda: scan(str(file.parent)).every_image), scratch
    )
    if table is None:
        raise DataError(
            f"{file.name} has no column of image files. Write a line for each image, such as "
            "'cats/1.png,cat', and keep the images in or under the table's folder."
        )
    if not (columns := table.label_columns(labelling.label_column)):
        raise table.unclear(labelling.label_column)
    found = _Found(file.parent if file.suffix != ".parquet" else scratch() / "embedded")
    for entry in table.entries(columns):
        found.add(entry._replace(part=entry.part or "train"), _source(table, columns))
    return found.parts([], [])


def read_folder(root: Path, labelling: Labelling, scratch: Scratch) -> Parts:
    tree = scan(str(root))
    files = list(_label_files(tree))
    if parts := _arrays(tree, files, labelling):
        return parts
    structure, finder = Structure(root), Finder(root, lambda: tree.every_image)
    opened = [table for file in files if (table := _about_images(file, finder, tree, scratch))]
    opened = [
        table
        for table in opened
        if not _lacks_the_labels(table, root, opened, labelling.label_column)
    ]
    folders, by_paths, trouble = _by_paths(structure, tree, labelling.label_from)
    label_of = {path: label for each in by_paths.values() for path, label in each.of.items()}
    part_of = {
        path: part for part in folders if len(folders) > 1 for path in folders[part].every_image
    }

    # Each table either gives its images' labels, or at most their parts and groups.
    roles = [(table, _role(table, tree, by_paths, label_of, labelling)) for table in opened]
    if labelling.label_column and not any(columns for _, columns in roles):
        nothing = DataError(
            f"--label-column needs a table, and {root.name} has none about its images."
        )
        raise opened[0].unclear(labelling.label_column) if opened else nothing
    found = _Found(root if tree.every_image else scratch() / "embedded")
    labelling_tables = sum(bool(columns) for _, columns in roles)
    notes: dict[str, Entry] = {}
    for table, columns in roles:
        named = _part_named(table, root) if labelling_tables > 1 else None
        for entry in table.entries(columns) if columns is not None else []:
            if columns:
                part = entry.part or part_of.get(entry.path) or named or "train"
                found.add(entry._replace(part=part), _source(table, columns))
            else:
                notes[entry.path] = entry
    listed = {entry.path for entries in found.entries.values() for entry in entries}
    used = {table.file for table, columns in roles if columns is not None}
    unused = [unicode_name(str(file.relative_to(root))) for file in files if file not in used]
    skipped = structure.skipped
    for part, folder in folders.items():
        if not listed.isdisjoint(folder.every_image):
            gone = {each.filename for each in skipped}
            unlisted = (
                unicode_name(p.removeprefix(f"{root}/"))
                for p in folder.every_image
                if p not in listed
            )
            skipped += [
                Skipped(name, "No table lists it.") for name in unlisted if name not in gone
            ]
        elif part in by_paths:
            found.add_labels(by_paths[part], part, notes)
        elif not found.entries and (part == "train" or not by_paths):
            raise DataError(f"{trouble[part]}{_not_used(unused, ' ')}")
        elif folder.every_image:
            skipped.append(
                Skipped(f"{folder.name}/", "Its images have no labels that we can find.")
            )
    skipped = [each for each in skipped if f"{root}/{each.filename}" not in listed]
    return found.parts(skipped, [_not_used(unused)] if unused else [])


class _Found:
    """Labelled images, gathered by part."""

    def __init__(self, root: Path) -> None:
        self.entries: dict[str, list[Entry]] = {}
        self._root = root
        self._sources: dict[str, dict[str, None]] = {}
        self._classes: dict[str, list[str]] = {}

    def add(self, entry: Entry, source: str) -> None:
        self.entries.setdefault(str(entry.part), []).append(entry)
        self._sources.setdefault(str(entry.part), {})[source] = None

    def add_labels(self, labels: Labels, part: str, notes: dict[str, Entry]) -> None:
        self._classes[part] = labels.classes
        for path, label in labels.of.items():
            note = notes.get(path)
            self.add(
                Entry(path, label, (note and note.part) or part, note.group if note else ""),
                labels.source,
            )

    def parts(self, skipped: list[Skipped], remarks: list[str]) -> Parts:
        def listed(part: str) -> Listing:
            paths, names, _, groups = map(list, zip(*self.entries[part], strict=True))
            labels, classes = numbered(names, also=self._classes.get(part, []))
            is_first = part == "train" or "train" not in self.entries
            sources = [*self._sources[part]]
            source = ", ".join(sources[:2]) + f" and {len(sources) - 2} more" * (len(sources) > 2)
            return Listing(
                paths,
                labels,
                classes,
                self._root,
                skipped * is_first,
                groups if any(groups) else (),
                layout=[source, *remarks * is_first],
            )

        if not self.entries:
            raise DataError("None of the images has a label.")
        return {part: partial(listed, part) for part in self.entries}


def _label_files(tree: Folder) -> Iterator[Path]:
    """Files that may hold labels. An image's own side file does not count."""
    stems: set[str] = set()
    for folder in tree.down_to(_DEPTH):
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


def _arrays(tree: Folder, files: list[Path], labelling: Labelling) -> Parts:
    """A stray picture, such as a README's, does not stand in their way."""
    is_bare = len(tree.every_image) < 10
    for folder in tree.down_to(_DEPTH if is_bare else 0):
        if folder.others and (
            parts := cifar.read(Path(folder.path)) or idx.read(Path(folder.path))
        ):
            return parts
    found: Parts = {}
    for file in filter(pixels.holds_pixels, files if is_bare else []):
        parts = pixels.read(file, labelling.label_column)
        for part in parts:
            name = (part_in(file.stem) or part) if len(parts) == 1 else part
            if found.setdefault(name, parts[part]) is not parts[part]:
                raise DataError(
                    f"{file.name} is a second table of {name} images. Give one of them."
                )
    return found


def _about_images(file: Path, finder: Finder, tree: Folder, scratch: Scratch) -> Table | None:
    if file.suffix.lower() in _UNREADABLE or "submission" in file.name.lower():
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


def _part_named(table: Table, root: Path) -> str | None:
    """By the table's own name, or its folder's."""
    return part_in(table.file.stem) or part_in(table.file.relative_to(root).parent.name)


def _lacks_the_labels(table: Table, root: Path, tables: list[Table], name: str | None) -> bool:
    """A competition's test table has the training table's columns, less the one to be predicted."""
    if _part_named(table, root) != "test":
        return False
    own = set(table.header.cells)
    wanted = ({t.header.cell(c) for c in t.label_columns(name) or t.candidates} for t in tables)
    is_one_hot = len(table.label_columns(None)) > 1  # It may lack a class, and so a column.
    return bool(own) and not is_one_hot and any(headings - own - {""} for headings in wanted)


def _by_paths(
    structure: Structure, tree: Folder, pattern: str | None
) -> tuple[dict[str, Folder], dict[str, Labels], dict[str, Unclear]]:
    """Each part's folder, and its labels or why its paths give none."""
    try:
        folders = structure.parts(tree)
    except Unclear as error:
        if not pattern:
            return {"train": tree}, {}, {"train": error}
        folders = {}
    if pattern:
        named = set(Structure(Path(tree.path)).labels_by(pattern, tree).of.values())
        if len(folders) < 2 or any(part_in(name) for name in named):  # The parts are the classes.
            structure.skipped.clear()
            folders = {"train": tree}
    labels, trouble = {}, {}
    for part, folder in folders.items():
        try:
            labels[part] = (
                structure.labels_by(pattern, folder) if pattern else structure.labels(folder)
            )
        except Unclear as error:
            trouble[part] = error
    return folders, labels, trouble


def _role(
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
    if labelling.label_from:
        return [] if table.header.cells else None
    if not table.candidates or (columns and not any(row.cell(columns[0]) for row in table.body)):
        return None
    known = [
        (label_of[p], row) for p, row in zip(table.paths, table.body, strict=True) if p in label_of
    ]
    in_folders = [labels for labels in by_paths.values() if len(labels.classes) > 1]
    [home] = [folder for folder in tree.down_to(_DEPTH) if folder.path == str(table.file.parent)]
    is_beside_one_folder = len(home.filled) < 2 and home.name not in label_of.values()
    if columns and is_beside_one_folder and table.file.suffix.lower() == ".csv":
        return columns
    if known and any(
        _agrees([(label, row.cell(c)) for label, row in known]) for c in columns or table.candidates
    ):
        return [] if table.header.cells else None
    if not any(path in labels.of for labels in in_folders for path in table.paths):
        if not columns and (table.header.cells or not known):
            raise table.unclear(None)
        return columns or None
    if len(columns) > 1 and all(
        entry.label == label_of.get(entry.path) for entry in table.entries(columns)
    ):
        return []
    if home.name in label_of.values() or not (columns or table.header.cells):
        return None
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


def _source(table: Table, columns: list[int]) -> str:
    heading = table.header.cell(columns[0]) if len(columns) == 1 else ""
    return unicode_name(table.file.name) + f" (column {heading!r})" * bool(heading)


def _not_used(files: list[str], before: str = "") -> str:
    return (
        f"{before}Not used, since we find no labels for these images there: {listing(files, 5)}."
        * bool(files)
    )
