"""As many different photos as a benchmark needs, cut from a few hundred."""

import shutil
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from bench.common import WORK


def crops(source: Path, count: int, share: float, size: tuple[int, int], suffix: str) -> Path:
    """A folder of class folders, with a zip and a CSV of the same beside it.

    Each file is a random `share` of a photo's width and height, resized to `size`.
    """
    folder, rng = WORK / f"{source.name}-{suffix}-{count}", np.random.default_rng(0)
    if (table := folder.with_suffix(".csv")).exists():
        return folder
    files, lines = rng.permutation(np.array(sorted(source.glob("*/*/*.jpg")))), []
    for number, file in enumerate(islice(cycle(files), count)):
        image, (left, top) = Image.open(file), rng.uniform(0, 1 - share, 2)
        box = np.array([left, top, left + share, top + share]) * (image.size * 2)
        crop = folder / file.parent.name / f"{number}.{suffix}"
        crop.parent.mkdir(parents=True, exist_ok=True)
        image.resize(size, box=tuple(box)).save(crop)
        lines.append(f"{crop.relative_to(WORK)},{file.parent.name}\n")
    shutil.make_archive(str(folder), "zip", folder)
    table.write_text("".join(["image,label\n", *lines]))
    return folder
