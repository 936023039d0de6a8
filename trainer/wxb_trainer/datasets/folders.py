"""One folder for each class, perhaps under train/, val/ and test/."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer.datasets.parts import PART_NAMES, Listing, Parts, Skipped, numbered
from wxb_trainer.datasets.walk import entries, image_files, is_image


def read(root: Path) -> Parts:
    named = part_folders(root)
    if not named:
        return {"train": partial(_classes, root, root)}
    # Competitions ship their test images without labels, which is no reason not to train.
    usable = {f: part for f, part in named.items() if part == "train" or subfolders(f)}
    unused = [
        Skipped(
            f"{unicode_name(folder.name)}/", "It is not a train, val or test part of class folders."
        )
        for folder in subfolders(root)
        if folder not in usable
    ]
    parts: Parts = {}
    for folder, part in (usable or named).items():
        if part in parts:
            raise DataError(f"{root.name} has two folders for its {part} part. Keep one.")
        doubled = subfolders(folder) == [folder / folder.name]  # As unzipping often leaves it.
        parts[part] = partial(
            _classes, root, folder / folder.name if doubled else folder, unused * (part == "train")
        )
    return parts


def part_folders(root: Path) -> dict[Path, str]:
    """Folders such as train/ and seg_test/, unless they are classes, like train beside car."""
    folders, named = subfolders(root), {}
    for folder in folders:
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", folder.name).lower())
        if len(found := {PART_NAMES[word] for word in words if word in PART_NAMES}) == 1:
            named[folder] = found.pop()
    nested = sum(bool(subfolders(folder)) for folder in named)
    are_parts = len(set(named.values())) > 1 and (nested > 1 or len(named) == len(folders))
    return named if are_parts else {}


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def _classes(root: Path, part: Path, unused: Sequence[Skipped] = ()) -> Listing:
    start = len(str(root / "x")) - 1
    paths: list[str] = []
    names: list[str] = []
    folders = subfolders(part)
    for folder in folders:
        found = list(image_files(folder, frozenset([str(part.resolve())])))
        paths += found
        names += [unicode_name(folder.name)] * len(found)
    loose = [unicode_name(entry.path[start:]) for entry in entries(part) if is_image(entry)]
    if not folders:
        content = "images but no class folders, so one class only" if loose else "no images"
        raise DataError(
            f"The folder {part.name!r} has {content}. Put each class's images in a folder of its "
            "own, or give a CSV of file and label."
        )
    labels, classes = numbered(names, also=[unicode_name(folder.name) for folder in folders])
    skipped = [*unused, *(Skipped(name, "It is in no class's folder.") for name in loose)]
    return Listing(paths, labels, classes, root, skipped)
