"""What folder and file names say: which are parts, which are classes, and which neither."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wxb.errors import DataError
from wxb.text import listing, unicode_name
from wxb_trainer.datasets.names import ROBOFLOW, captured
from wxb_trainer.datasets.parts import Skipped, part_in, words
from wxb_trainer.datasets.walk import Folder

_IMAGES = "images?|imgs?|jpe?g ?images|photos|pictures|data|dataset"
_CONTAINER = re.compile(f"(train |all )?({_IMAGES})")
_COMPANION = re.compile(
    r".*\b(annotations?|masks?|labels?|trimaps?|segmentations?"
    r"|ground ?truths?|gt|depths?|thumb(nail)?s)\b.*"
)
_UNLABELLED = re.compile(
    r"(\w+ )?(pred|predict|predictions?|unlabell?ed|inference|submission|samples)"
)
_SHARD = f"(?:{_IMAGES})(?:.?(?:part|batch))?|fold|shard|chunk|split|batch"
_SURELY_SHARD = re.compile(rf"(?i)(?:{_SHARD}).?\d+")
_PERHAPS_SHARD = re.compile(
    rf"(?i)(?:{_SHARD}|part|(?:sub)?set|session|day|cam(?:era)?|video).?\d+|(19|20)\d\d\b.*"
)
_CAMERA = re.compile(
    rf"(?i)({_IMAGES}|dsc[fn]?|dji|pxl|gopr|mvimg|pano|vid|frame|scan"
    r"|screen ?shot|whatsapp.*|download|untitled|p|)"
)


class Unclear(DataError):
    """The names give no labels, or can be read in two ways. A table may still settle it."""


class Labels(NamedTuple):
    of: dict[str, str]
    """By the image's path."""
    classes: list[str]
    """Any empty ones too."""
    source: str


class Structure:
    """Whatever it leaves out is recorded in `skipped`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.skipped: list[Skipped] = []

    def parts(self, tree: Folder) -> dict[str, Folder]:
        """A folder for each part. With no parts, everything is for training."""
        folder = self._unwrapped(self._without_companions(tree))
        if named := self._part_folders(folder):
            self._leave_out(folder.images, "It is in no part's folder.")
            return named
        inner = [
            {part_in(each.name): each for each in f.filled if not each.filled}
            for f in folder.filled
        ]
        names = {name for parts in inner for name in parts}
        is_whole = all(
            len(p) == len(f.filled) and not f.images
            for p, f in zip(inner, folder.filled, strict=True)
        )
        if not (is_whole and len(inner) > 1 and None not in names and {"train"} < names):
            return {"train": folder}
        return {  # cat/train, cat/test, dog/train, …
            str(name): replace(
                folder,
                folders=[
                    replace(p[name], name=f.name)
                    for p, f in zip(inner, folder.filled, strict=True)
                    if name in p
                ],
            )
            for name in sorted(names, key=str)
        }

    def labels(self, part: Folder) -> Labels:
        """From the part's class folders or, if it has none, from its files' names."""
        folder = self._unwrapped(part)
        if (
            len(folder.filled) == 1
            and _is_container(folder.filled[0])
            and not any(f.others == [] and not f.every_image for f in folder.folders)
        ):
            folder = self._into(folder, folder.filled[0])
        if not folder.filled:
            return self._from_names(folder)
        classes = self._class_folders(folder)
        self._leave_out(folder.images, "It is in no class's folder.")
        of = {path: each.name for each in classes for path in each.every_image}
        return Labels(of, [each.name for each in classes], "their folders")

    def labels_by(self, pattern: str, part: Folder) -> Labels:
        found = {path: captured(pattern, self._shown(path)) for path in part.every_image}
        of = {path: label for path, label in found.items() if label}
        if not of:
            example = f", such as {self._shown(part.every_image[0])!r}" if found else ""
            raise Unclear(f"--label-from {pattern!r} matches no image's path{example}.")
        self._leave_out(
            [path for path in found if path not in of], "--label-from does not match it."
        )
        return Labels(of, [], "--label-from")

    def _without_companions(self, folder: Folder) -> Folder:
        """Less masks/ beside images/, and less a second copy of the set inside it."""
        kept = []
        for each in folder.folders:
            others = [other for other in folder.filled if other is not each]
            if _is_companion(each, others):
                self._leave_out([f"{each.path}/"], "It holds annotations of the images beside it.")
            elif _is_copy_of(each, others):
                self._leave_out([f"{each.path}/"], "It is a copy of the folders beside it.")
            else:
                kept.append(self._without_companions(each) if each.folders else each)
        return replace(folder, folders=kept)

    def _unwrapped(self, folder: Folder) -> Folder:
        """Past any folders that only wrap the data set. An only class's folder is not one."""
        wanted = [each for each in folder.filled if not _UNLABELLED.fullmatch(_spelt(each))]
        if len(wanted) != 1 or (wanted[0].images and len(wanted[0].filled) < 2):
            return folder
        is_alone = all(
            each is wanted[0] or (each.others and not each.every_image) for each in folder.folders
        )
        if not (is_alone or _is_container(wanted[0])) or len(folder.images) > len(
            wanted[0].every_image
        ):
            return folder
        return self._unwrapped(self._into(folder, wanted[0]))

    def _into(self, folder: Folder, inner: Folder) -> Folder:
        beside = [f"{each.path}/" for each in folder.filled if each is not inner]
        self._leave_out([*folder.images, *beside], "It is in no class's folder.")
        return inner

    def _part_folders(self, folder: Folder) -> dict[str, Folder]:
        """Folders such as train/ and seg_test/, unless they are classes, like train beside car."""
        named = [(part, each) for each in folder.filled if (part := part_in(each.name))]
        others = [each for each in folder.filled if not part_in(each.name)]
        nested = sum(bool(each.filled) for _, each in named)
        is_plain = all(_UNLABELLED.fullmatch(_spelt(each)) for each in others)
        if len(dict(named)) < 2 or not (nested > 1 or is_plain):
            return {}
        for part, count in Counter(part for part, _ in named).items():
            if count > 1:
                raise Unclear(f"{folder.name} has two folders for its {part} part. Keep one.")
        self._leave_out(
            [f"{each.path}/" for each in others], "It is not a train, val or test part."
        )
        return dict(named)

    def _class_folders(self, folder: Folder) -> list[Folder]:
        """The subfolders, or theirs. Where both could be the classes, the user must say."""
        upper, lower = folder.filled, [each for top in folder.filled for each in top.filled]
        counts = Counter(each.name for each in lower)
        shared = [each for each in lower if counts[each.name] > 1]
        is_grid = len({each.name for each in shared}) > 1 and (
            2 * sum(len(each.every_image) for each in shared) > len(folder.every_image)
        )
        sharded_above, sharded_below = (
            all(_PERHAPS_SHARD.fullmatch(each.name) for each in level) for level in (upper, lower)
        )
        if is_grid and sharded_above and not sharded_below:
            self._leave_out(
                [path for top in upper for path in top.images], "It is in no class's folder."
            )
            return lower
        is_about_classes = all(
            _is_container(each) or _COMPANION.fullmatch(_spelt(each)) for each in lower
        )
        if is_grid and (sharded_above or not (sharded_below or is_about_classes)):
            raise self._two_readings(upper, lower)
        for each in upper:  # A data set with something beside it, or a class named train?
            is_small_company = len(upper) == 2 or sum(bool(part_in(top.name)) for top in upper) > 1
            holds_the_others = len({top.name for top in upper} & {f.name for f in each.filled}) > 1
            has_classes = len(each.filled) > 1 and not each.images
            if holds_the_others or (has_classes and _is_container(each) and is_small_company):
                raise self._two_readings(upper, each.filled)
        if len(upper) > 1 and all(_SURELY_SHARD.fullmatch(each.name) for each in upper):
            if lower:
                raise self._two_readings(upper, lower)
            raise Unclear(
                f"The folders {listing([each.name for each in upper])} look like pieces of a data "
                f"set, and not like classes. If they are classes, use {self._option(upper)}. If "
                "the labels are elsewhere, give their table, or --label-from for the file names."
            )
        return folder.folders

    def _from_names(self, folder: Folder) -> Labels:
        """cat.1.jpg, Bengal_12.jpg or 0012-cat.jpg"""
        of = {path: _name_without_number(path) for path in folder.images}
        counts = Counter(of.values())
        is_telling = not any(
            _CAMERA.fullmatch(name) or re.search(r"\d{3}|\d\D+\d", name) for name in counts
        )
        # The first number is part of the class in F16_1 and F22_1, but not in cat_1_1 and cat_2_1.
        is_clear = len({re.sub(r"[\d\W_]", "", name) for name in counts}) == len(counts)
        if is_telling and is_clear and 2 <= len(counts) <= len(of) / 3 and 1 not in counts.values():
            return Labels(of, [], "their file names")
        if not of:
            raise Unclear(f"The folder {folder.name!r} has no images.")
        raise Unclear(
            f"The folder {folder.name!r} has images but no class folders, so one class only. Put "
            "each class's images in a folder of its own, give a table of file and label, or say "
            r"where the label is in the path, as --label-from '([^/]+)_\d+\.' does for cat_1.jpg."
        )

    def _two_readings(self, upper: list[Folder], lower: list[Folder]) -> Unclear:
        first, second = (listing(sorted({each.name for each in level})) for level in (upper, lower))
        return Unclear(
            f"The classes could be {first}, or the folders below: {second}. For the first, use "
            f"{self._option(upper)}; for the second, {self._option(lower)}."
        )

    def _option(self, level: list[Folder]) -> str:
        return option_for(self._shown(level[0].path).count("/"))

    def _shown(self, path: str) -> str:
        return unicode_name(path.removeprefix(f"{self._root}/"))

    def _leave_out(self, paths: list[str], reason: str) -> None:
        self.skipped += [Skipped(self._shown(path), reason) for path in paths]


def option_for(depth: int) -> str:
    """What makes the folders at this depth the classes."""
    return f"--label-from '^{'[^/]+/' * depth}([^/]+)/'"


def _spelt(folder: Folder) -> str:
    return " ".join(words(folder.name))


def _is_container(folder: Folder) -> bool:
    return part_in(folder.name) == "train" or bool(_CONTAINER.fullmatch(_spelt(folder)))


def _is_companion(folder: Folder, others: list[Folder]) -> bool:
    """Named like masks, and with files that are named after those of an images folder beside it."""
    if not _COMPANION.fullmatch(_spelt(folder)):
        return False
    stems = {
        Path(p).stem
        for each in others
        if _CONTAINER.fullmatch(_spelt(each))
        for p in each.every_image
    }
    own = [Path(path).stem for path in folder.every_image]
    matching = sum(stem in stems or re.split("[-_.](?!.*[-_.])", stem)[0] in stems for stem in own)
    return bool(stems) and 2 * matching >= len(own)


def _is_copy_of(folder: Folder, others: list[Folder]) -> bool:
    if len(others) < 2 or {each.name for each in folder.filled} != {each.name for each in others}:
        return False
    inner, outer = (
        {
            path.removeprefix(each.path.rpartition("/")[0])
            for each in level
            for path in each.every_image
        }
        for level in (folder.filled, others)
    )
    return inner <= outer


def _name_without_number(path: str) -> str:
    stem = ROBOFLOW.sub("", unicode_name(path.rpartition("/")[2])).rpartition(".")[0]
    stem = re.sub(r"(?i)( -)? copy( \(?\d+\)?)?$|(?<=\d) ?\(\d+\)$", "", stem)
    return re.sub(r"^[\d\W_]+|[\W_]*\d+\W*$", "", stem)
