"""What the user, or the tool that wrote the files, says belongs together."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from wxb.arrays import Integers
from wxb.errors import DataError
from wxb_trainer.datasets.parts import Listing

ROBOFLOW = re.compile(r"(_[a-zA-Z]{3,4})?\.rf\.[0-9a-zA-Z]{6,}(?=\.\w+\Z)")
"""What Roboflow adds to a source image's name, for each augmented copy."""


class Names(NamedTuple):
    """Image `images[i]` is in the group whose name has the hash `keys[i]`. It may be in several."""

    images: Integers
    keys: NDArray[np.uint64]


def group_names(listing: Listing, pattern: str | None) -> Names:
    named = list(_named(listing, pattern))
    keys = [xxhash.xxh3_64_intdigest(name.encode(errors="surrogatepass")) for _, name in named]
    return Names(np.array([index for index, _ in named], np.intp), np.array(keys, np.uint64))


def captured(pattern: str, path: str) -> str | None:
    """What the first pair of brackets matches or, with none, what the whole pattern does."""
    match = re.search(pattern, path)
    return match[min(1, match.re.groups)] if match else None


def check_pattern(listing: Listing, pattern: str | None) -> None:
    paths = (listing.filename(i) for i, each in enumerate(listing.images) if isinstance(each, str))
    if pattern and not any(captured(pattern, path) for path in paths):
        raise DataError(f"--group {pattern!r} matches no path, such as {listing.filename(0)!r}.")


def _named(listing: Listing, pattern: str | None) -> Iterator[tuple[int, str]]:
    yield from ((index, f"user/{name}") for index, name in enumerate(listing.groups) if name)
    for index, path in enumerate(listing.images if isinstance(listing.images, list) else []):
        if not isinstance(path, str):
            continue
        if pattern and (name := captured(pattern, listing.filename(index))):
            yield index, f"user/{name}"
        if ".rf." in path and (match := ROBOFLOW.search(filename := path.rpartition("/")[2])):
            # With the class, since every class may have had its own 1.jpg.
            label = listing.classes[listing.labels[index]]
            yield index, f"roboflow/{label}/{filename[: match.start()]}"
