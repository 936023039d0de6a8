"""Reading, decoding, hashing and encoding images a few at a time, so that no pixels pile up."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Integers
from wxb.errors import ImageError
from wxb.images import Picture, Rule, read_bytes, read_image
from wxb.pieces import in_pieces
from wxb_trainer.copies.marks import MARKS, Marks, marks_of
from wxb_trainer.datasets.parts import Listing, Skipped, Source, Sources
from wxb_trainer.encoding import workers
from wxb_trainer.encoding.cache import Entry, FeatureCache
from wxb_trainer.progress import bar, note

Rows = NDArray[Any]

_LONG_SECONDS = 60


@dataclass(frozen=True)
class Encoding:
    """How an image becomes a row of numbers."""

    rule: Rule
    encode: Callable[[Bytes], Rows] | None = None
    """Without it, the row is the pixels themselves."""
    operations: int = 0
    """Roughly how many multiplications `encode` takes for one image."""
    cached_as: bytes | None = None
    """If the rows are worth caching, something that differs for every `encode`."""
    mean: Floats | None = None
    """Subtracted from the rows, after the cache."""
    quicker: str = ""
    """What to suggest if it is going to take long."""

    def rows(self, pixels: Bytes) -> Rows:
        return self.encode(pixels) if self.encode else pixels

    def with_mirrored_copies(self) -> "Encoding":
        """Gives N×2×D: each image, and its mirror image."""
        return replace(
            self,
            encode=lambda pixels: np.stack([self.rows(pixels), self.rows(pixels[:, :, ::-1])], 1),
            cached_as=self.cached_as and self.cached_as + b"mirrored",
        )


class Piece(NamedTuple):
    """Some neighbouring images. Those that could not be read have no row and no marks."""

    rows: Rows
    marks: Marks
    errors: dict[int, ImageError]


class Decoded(NamedTuple):
    pixels: Bytes
    labels: Integers
    listing: Listing


def read(
    listing: Listing,
    encoding: Encoding,
    title: str,
    keep: Callable[[Rows, Integers, Marks], object],
) -> tuple[Listing, Marks]:
    """Hand rows, labels and marks to `keep`, in order. Returns the readable images and marks."""
    count, done, advice = len(listing.labels), 0, encoding.quicker
    readable, skipped = np.ones(count, bool), list(listing.skipped)
    marks = [np.empty(0, MARKS)]
    with bar(title, count) as progress, closing(_pieces(listing.images, encoding)) as pieces:
        for piece in pieces:
            for place, error in piece.errors.items():
                readable[done + place] = False
                skipped.append(Skipped(listing.filename(done + place), str(error)))
            span = slice(done, done := done + len(piece.marks) + len(piece.errors))
            if len(piece.marks):
                rows = piece.rows if encoding.mean is None else piece.rows - encoding.mean
                keep(rows, listing.labels[span][readable[span]], piece.marks)
                marks.append(piece.marks)
            progress.update(done - span.start)
            seconds = progress.format_dict["elapsed"]
            if advice and seconds > 3 and (left := seconds / done * (count - done)) > _LONG_SECONDS:
                note(f"This will take about {left / 60:,.0f} min more. {advice}")
                advice = ""
    if not readable.all():
        listing = replace(listing.only(np.flatnonzero(readable)), skipped=skipped)
    return listing, np.concatenate(marks)


def decode_all(listing: Listing, rule: Rule, title: str = "Reading") -> Decoded:
    """Every picture at once, for a sample or a small set."""
    pieces = [np.empty((0, *rule.shape), np.uint8)]
    readable, _ = read(listing, Encoding(rule), title, lambda pixels, *_: pieces.append(pixels))
    return Decoded(np.concatenate(pieces), readable.labels, readable)


def picture_of(source: Source | ImageError, rule: Rule) -> Picture | ImageError:
    try:
        return source if isinstance(source, ImageError) else read_image(source, rule)
    except ImageError as error:
        return error.bare()


def _pieces(sources: Sources, encoding: Encoding) -> Generator[Piece, None, None]:
    with ExitStack() as stack:
        run = stack.enter_context(workers.current().given(encoding))
        work: Callable[[Sources], Piece] = partial(run, _encoded)
        if encoding.cached_as:
            cache = stack.enter_context(closing(FeatureCache(encoding.cached_as, encoding.rule)))
            work = partial(_through_cache, cache, run)
        yield from in_pieces(work, sources, encoding.operations, workers.current().in_flight)


def _encoded(encoding: Encoding, sources: Sources) -> Piece:
    if isinstance(sources, np.ndarray) and sources.shape[1:] == encoding.rule.shape:
        pixels, errors = sources, {}
    else:
        pictures = [picture_of(source, encoding.rule) for source in sources]
        errors = {place: p for place, p in enumerate(pictures) if isinstance(p, ImageError)}
        good = [picture.pixels for picture in pictures if isinstance(picture, Picture)]
        pixels = np.array(good, np.uint8).reshape(-1, *encoding.rule.shape)
    rows = encoding.rows(pixels) if len(pixels) else np.empty(0)
    return Piece(rows, marks_of(pixels), errors)


def _encoded_singly(encoding: Encoding, sources: Sources) -> list[Entry | ImageError]:
    """So that not even a rounding error in a cached entry depends on the image's neighbours."""
    pieces = (_encoded(encoding, [source]) for source in sources)
    return [piece.errors.get(0) or (piece.rows.ravel(), piece.marks) for piece in pieces]


def _through_cache(cache: FeatureCache, run: workers.Run, sources: Sources) -> Piece:
    results: dict[int, Entry | ImageError] = {}
    missing: dict[int, tuple[bytes, Source]] = {}
    for place, source in enumerate(sources):
        try:
            # The bytes that make the key are those that are decoded, even if the file changes.
            content = source if isinstance(source, np.ndarray) else read_bytes(source)
        except ImageError as error:
            results[place] = error.bare()
            continue
        if entry := cache.get(key := cache.key(content)):
            results[place] = entry
        else:
            missing[place] = key, content
    fresh = run(_encoded_singly, [content for _, content in missing.values()]) if missing else []
    results.update(zip(missing, fresh, strict=True))
    errors = {
        place: each for place, each in sorted(results.items()) if isinstance(each, ImageError)
    }
    entries = {place: each for place, each in sorted(results.items()) if isinstance(each, tuple)}
    cache.put({missing[place][0]: entries[place] for place in entries if place in missing})
    marks = np.array([marks for _, marks in entries.values()], MARKS).ravel()
    return Piece(np.array([row for row, _ in entries.values()]), marks, errors)
