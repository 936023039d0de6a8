"""One folder for each class, perhaps under train/, val/ and test/."""

from functools import partial
from pathlib import Path

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer.datasets.parts import PART_NAMES, Listing, Parts, Skipped, numbered
from wxb_trainer.datasets.walk import entries, image_files, is_image


def read(root: Path) -> Parts:
    folders = subfolders(root)
    named = [folder for folder in folders if folder.name.lower() in PART_NAMES]
    # "train" is also a fine name for a class, beside "car" and "plane".
    nested = sum(bool(subfolders(folder)) for folder in named)
    if nested < 2 and (not named or named != folders):
        return {"train": partial(_classes, root, root)}
    parts: Parts = {}
    for folder in named:
        part = PART_NAMES[folder.name.lower()]
        if part in parts:
            raise DataError(f"{root.name} has two folders for its {part} part. Keep one.")
        parts[part] = partial(_classes, root, folder)
    return parts


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def _classes(root: Path, part: Path) -> Listing:
    start = len(str(root / "x")) - 1
    paths: list[str] = []
    names: list[str] = []
    folders = subfolders(part)
    for folder in folders:
        found = [path[start:] for path in image_files(folder, frozenset([str(part.resolve())]))]
        paths += found
        names += [unicode_name(folder.name)] * len(found)
    loose = [unicode_name(entry.path[start:]) for entry in entries(part) if is_image(entry)]
    if not folders:
        found_there = (
            f"{len(loose):,} images but no class folders, so one class only"
            if loose
            else "no images"
        )
        raise DataError(
            f"The folder {part.name!r} has {found_there}. Put each class's images in a folder of "
            "its own, or give a CSV of file and label."
        )
    labels, classes = numbered(names, also=[unicode_name(folder.name) for folder in folders])
    skipped = [Skipped(name, "It is in no class's folder.") for name in loose]
    return Listing(paths, labels, classes, root, skipped)
