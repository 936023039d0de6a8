"""The one step that decides where a data set's labels and parts are. It reads no image.

The labels are, in this order: what --label-from or --label-column says; arrays; class folders, if
no table contradicts them; tables; file names. A label file is used, refused, or named as not used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from wxb.errors import DataError
from wxb.text import listing, unicode_name
from wxb_trainer.datasets import cifar, idx, sidefiles
from wxb_trainer.datasets.parts import PART_NAMES, Listing, Parts, Skipped, numbered, part_in
from wxb_trainer.datasets.structure import Labels, Structure, Unclear
from wxb_trainer.datasets.tables import pixels
from wxb_trainer.datasets.tables.finder import Finder
from wxb_trainer.datasets.tables.table import Entry, Table, open_table
from wxb_trainer.datasets.walk import Folder, scan
from wxb_trainer.options import Labelling

Scratch = Callable[[], Path]
"""Gives a temporary folder, for images that a table holds."""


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
    entries, source = list(table.entries(columns)), _source(table, columns)
    tops = [entry.path.removeprefix(f"{file.parent}/").partition("/")[0] for entry in entries]
    named = {top: PART_NAMES.get(top.lower()) for top in tops}
    are_parts = (
        len(named) > 1 and all(named.values()) and named.keys().isdisjoint(e.label for e in entries)
    )
    for entry, top in zip(entries, tops, strict=True):
        part = entry.part or (named[top] if are_parts else "train")
        found.add(entry._replace(part=part), source)
    left = set(table.paths) - {entry.path for entry in entries}
    return found.parts(
        [Skipped(Path(str(path)).name, "It has no label.") for path in sorted(left, key=str)], []
    )


def read_folder(root: Path, labelling: Labelling, scratch: Scratch) -> Parts:
    tree = scan(str(root))
    files = list(sidefiles.label_files(tree))
    if parts := _arrays(tree, files, labelling):
        return parts
    structure, finder = Structure(root), Finder(root, lambda: tree.every_image)
    opened = [
        table for file in files if (table := sidefiles.about_images(file, finder, tree, scratch))
    ]
    opened = [
        table
        for table in opened
        if not sidefiles.lacks_the_labels(table, root, opened, labelling.label_column)
    ]
    homes = {t.file.parent for t in opened if t.file.suffix == ".parquet" and not tree.every_image}
    if len(homes) > 1 and not all(part_in(home.name) for home in homes):
        versions = listing(sorted(str(home.relative_to(root)) for home in homes))
        raise DataError(f"{root.name} holds several data sets: {versions}. Give one's folder.")
    folders, by_paths, trouble = _by_paths(structure, tree, labelling.label_from)
    label_of = {path: label for each in by_paths.values() for path, label in each.of.items()}
    part_of = {
        path: part for part in folders if len(folders) > 1 for path in folders[part].every_image
    }

    # Each table either gives its images' labels, or at most their parts and groups.
    roles = [
        (table, sidefiles.role_of(table, tree, by_paths, label_of, labelling)) for table in opened
    ]
    if labelling.label_column and not any(columns for _, columns in roles):
        nothing = DataError(
            f"--label-column needs a table, and {root.name} has none about its images."
        )
        raise opened[0].unclear(labelling.label_column) if opened else nothing
    found = _Found(root if tree.every_image else scratch() / "embedded")
    for entry, source in _merged([(t, c) for t, c in roles if c], part_of, root):
        found.add(entry, source)
    notes = {e.path: e for table, columns in roles if columns == [] for e in table.entries([])}
    listed = {path for part in found.by_part.values() for path in part.paths}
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
        elif not found.by_part and (part == "train" or not by_paths):
            raise DataError(f"{trouble[part]}{_not_used(unused, ' ')}")
        elif folder.every_image:
            skipped.append(
                Skipped(f"{folder.name}/", "Its images have no labels that we can find.")
            )
    skipped = [each for each in skipped if f"{root}/{each.filename}" not in listed]
    return found.parts(skipped, [_not_used(unused)] if unused else [])


def _merged(
    tables: list[tuple[Table, list[int]]], part_of: dict[str, str], root: Path
) -> Iterator[tuple[Entry, str]]:
    """Tables may overlap, as all.csv does with test.csv. An image's stated part then holds."""
    rows: list[tuple[Entry, Table, str]] = []
    for table, columns in tables:
        named = sidefiles.part_named(table, root) if len(tables) > 1 else None
        source = _source(table, columns)
        for entry in table.entries(columns):
            part = entry.part or part_of.get(entry.path) or named
            rows.append((entry._replace(part=part), table, source))
    first: dict[str, tuple[Entry, Table]] = {}
    for entry, table, source in sorted(rows, key=lambda row: row[0].part is None):
        earlier, other = first.setdefault(entry.path, (entry, table))
        if other is not table and earlier.label != entry.label:
            raise DataError(
                f"{other.file.name} labels {Path(entry.path).name} as {earlier.label!r}, and "
                f"{table.file.name} as {entry.label!r}. Give the right table itself as DATA."
            )
        if other is table or entry.part not in (None, earlier.part):
            yield entry._replace(part=entry.part or "train"), source


@dataclass
class _Part:
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    sources: dict[str, None] = field(default_factory=dict)
    """Where the labels came from, in order."""


class _Found:
    """Labelled images, gathered by part."""

    def __init__(self, root: Path) -> None:
        self.by_part: defaultdict[str, _Part] = defaultdict(_Part)
        self._root = root
        self._classes: dict[str, list[str]] = {}

    def add(self, entry: Entry, source: str) -> None:
        self._extend(str(entry.part), [entry.path], [entry.label], [entry.group], source)

    def add_labels(self, labels: Labels, part: str, notes: dict[str, Entry]) -> None:
        """`notes` are what tables say of these images' parts and groups."""
        self._classes[part] = labels.classes
        if labels.of and not notes:
            self._extend(part, labels.of, labels.of.values(), [""] * len(labels.of), labels.source)
            return
        for path, label in labels.of.items():
            note = notes.get(path) or Entry(path, label, part, "")
            self.add(note._replace(label=label, part=note.part or part), labels.source)

    def _extend(
        self, name: str, paths: Iterable[str], labels: Iterable[str], groups: list[str], source: str
    ) -> None:
        part = self.by_part[name]
        part.paths += paths
        part.labels += labels
        part.groups += groups
        part.sources[source] = None

    def parts(self, skipped: list[Skipped], remarks: list[str]) -> Parts:
        def listed(part: str) -> Listing:
            found = self.by_part[part]
            labels, classes = numbered(found.labels, also=self._classes.get(part, []))
            is_first = part == "train" or "train" not in self.by_part
            sources = [*found.sources]
            source = ", ".join(sources[:2]) + f" and {len(sources) - 2} more" * (len(sources) > 2)
            return Listing(
                found.paths,
                labels,
                classes,
                self._root,
                skipped * is_first,
                found.groups if any(found.groups) else (),
                layout=[source, *remarks * is_first],
            )

        if not self.by_part:
            raise DataError("None of the images has a label.")
        return {part: partial(listed, part) for part in self.by_part}


def _arrays(tree: Folder, files: list[Path], labelling: Labelling) -> Parts:
    """A stray picture, such as a README's, does not stand in their way."""
    is_bare = len(tree.every_image) < 10
    for folder in tree.down_to(sidefiles.DEPTH if is_bare else 0):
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


def _source(table: Table, columns: list[int]) -> str:
    heading = table.header.cell(columns[0]) if len(columns) == 1 else ""
    return unicode_name(table.file.name) + f" (column {heading!r})" * bool(heading)


def _not_used(files: list[str], before: str = "") -> str:
    return (
        f"{before}Not used, since we find no labels for these images there: {listing(files, 5)}."
        * bool(files)
    )
