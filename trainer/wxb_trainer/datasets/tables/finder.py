"""Which file a table's cell means: it may lack the folder or the extension, or have a URL's."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from wxb_trainer.datasets.walk import IMAGE_SUFFIXES

_FOREIGN = re.compile(r"/|\w+:/|\.\./")
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")  # Label Studio puts one before each uploaded name.


class Finder:
    def __init__(self, root: Path, images: Callable[[], Sequence[str]]) -> None:
        """`images` lists those under `root`. It is asked only if plain paths will not do."""
        self._root, self._images = root, images

    @staticmethod
    def plain(cell: str, folder: Path) -> str | None:
        path = os.path.normpath(folder / cell.replace("\\", "/"))
        return path if os.path.isfile(path) else None  # noqa: PTH113 (it never raises)

    def search(self, cell: str) -> list[str]:
        """The images whose paths end as the cell does, over the greatest length."""
        cell = cell.replace("\\", "/").removeprefix("./")
        is_foreign = bool(_FOREIGN.match(cell))
        if is_foreign:
            cell = unquote(re.sub(r"\?(d=|.*)", lambda query: "/" * (query[1] == "d="), cell))
        *folders, name = cell.split("/")
        candidates = self._by_name.get(name) or self._by_name.get(_UPLOAD_PREFIX.sub("", name), [])
        by_overlap = defaultdict(list)
        for path in candidates:
            own = path.removeprefix(f"{self._root}/").split("/")[:-1]
            overlap = len(list(takewhile(bool, map(eq, own[::-1], folders[::-1]))))
            # cats/1.jpg is never dogs/1.jpg, unless the cell is a path on another machine.
            if is_foreign or overlap == min(len(own), len(folders)):
                by_overlap[overlap].append(path)
        return by_overlap[max(by_overlap)] if by_overlap else []

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._images():
            name = path.rpartition("/")[2]
            for key in {name, name.rpartition(".")[0] or name}:
                found[key].append(path)
        return dict(found)


def has_image_suffix(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)
