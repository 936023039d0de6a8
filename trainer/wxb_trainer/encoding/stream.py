"""From listings to pixels of one shape, through the core's decoder."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from wxb.arrays import Bytes, Shape
from wxb.errors import ImageError
from wxb.images import Picture, Rule, read_image
from wxb.text import unicode_name
from wxb_trainer.datasets.parts import Images, Listing, Skipped, matched
from wxb_trainer.parallel import each, slices
from wxb_trainer.progress import bar

_THREADED_BYTES = 8192


def decode(listings: Sequence[Listing], shape: Shape, title: str) -> Images:
    """The listings as one set, with their classes matched by name and bad files left out."""
    classes = list(listings[0].classes)
    for listing in listings[1:]:
        places = matched(listing.classes, classes)
        classes += [listing.classes[k] for k in np.unique(listing.labels) if places[k] < 0]
    labels = np.concatenate([matched(each.classes, classes)[each.labels] for each in listings])
    origins = np.repeat(range(len(listings)), [len(each.labels) for each in listings])
    first = listings[0].images
    if len(listings) == 1 and isinstance(first, np.ndarray) and first.shape[1:] == shape:
        return Images(first, labels, classes, origins, None, [])

    pixels = np.empty((len(labels), *shape), np.uint8)
    usable = np.ones(len(labels), bool)
    filenames: list[str] = []
    skipped = [file for listing in listings for file in listing.skipped]
    seen = kept = 0
    with bar(title, len(labels)) as progress:
        for listing in listings:
            for index, picture in enumerate(_pictures(listing, shape)):
                source = listing.images[index]
                name = unicode_name(source) if isinstance(source, str) else f"image {index}"
                if isinstance(picture, ImageError):
                    usable[seen] = False
                    skipped.append(Skipped(name, str(picture)))
                else:
                    pixels[kept] = picture.pixels
                    filenames.append(name)
                    kept += 1
                seen += 1
                progress.update()
    return Images(pixels[:kept], labels[usable], classes, origins[usable], filenames, skipped)


def read_all(sources: Sequence[str] | Bytes, shape: Shape) -> Iterable[Picture | ImageError]:
    """Each source's picture, or what is wrong with it, in order."""

    def read(chunk: slice) -> list[Picture | ImageError]:
        return [_picture(source, shape) for source in sources[chunk]]

    # Photos decode outside Python's lock and gain from threads; thumbnails only fight over it.
    large = False
    with suppress(OSError, ValueError):
        sizes = [os.stat(path).st_size for path in sources[:16] if isinstance(path, str)]  # noqa: PTH116
        large = sum(sizes) > _THREADED_BYTES * len(sizes)
    chunks = each(read, slices(len(sources), 8)) if large else map(read, slices(len(sources), 256))
    return (picture for chunk in chunks for picture in chunk)


def _pictures(listing: Listing, shape: Shape) -> Iterable[Picture | ImageError]:
    if isinstance(listing.images, np.ndarray):
        return read_all(listing.images, shape)
    root = f"{listing.root}{os.sep}"
    return read_all([name if name[0] == os.sep else root + name for name in listing.images], shape)


def _picture(source: str | Bytes, shape: Shape) -> Picture | ImageError:
    try:
        return read_image(source, Rule(shape))
    except ImageError as error:
        return error.bare()
