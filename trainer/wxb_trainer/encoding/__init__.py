"""From training images to the solver's matrix, for each kind of features."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from wxb.arrays import Bytes, Floats
from wxb.features import Features, Pixels
from wxb_trainer.encoding.filters import learn_patches
from wxb_trainer.encoding.spill import byte_rows
from wxb_trainer.optim.matrix import Matrix
from wxb_trainer.options import Options
from wxb_trainer.parallel import each, slices
from wxb_trainer.progress import bar

_SAMPLE = 1000


@dataclass(frozen=True)
class Encoded:
    features: Features
    matrix: Matrix
    """A row for each image; with `mirror`, then a row for each mirrored copy."""
    scale: Floats | float
    """The matrix's rows are x·scale. λ refers to them, and the export folds `scale` into W."""


@contextmanager
def _pixels(pixels: Bytes, options: Options) -> Iterator[Encoded]:
    if options.mirror:
        pixels = np.concatenate([pixels, pixels[:, :, ::-1]])
    matrix = Matrix(pixels.reshape(len(pixels), -1), 1 / 255)
    yield Encoded(Pixels(matrix.mean.reshape(pixels.shape[1:])), matrix, 1 / 255)


@contextmanager
def _patches(pixels: Bytes, options: Options) -> Iterator[Encoded]:
    rng = np.random.default_rng(options.seed)
    sample = pixels[rng.permutation(len(pixels))[:_SAMPLE]]
    patches = learn_patches(sample, pixels.mean(axis=0).astype(np.float32), options.filters, rng)
    seen = np.concatenate(
        list(each(lambda rows: patches.encode(sample[rows]), slices(len(sample), 32)))
    )
    # Each feature is kept as a byte that spans the sample's range, and some more on both sides.
    # The rounding error is about a hundredth of the feature's spread.
    span = np.ptp(seen, axis=0)
    margin = 0.15 * (span + span.mean()) + 1e-3
    low, step = np.maximum(seen.min(axis=0) - margin, 0), (span + 2 * margin) / 255
    spread = seen.std(axis=0)
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-3)
    del seen

    views = [pixels, pixels[:, :, ::-1]] if options.mirror else [pixels]
    pieces = [view[rows] for view in views for rows in slices(len(pixels), 32)]
    count = len(views) * len(pixels)

    def as_bytes(piece: Bytes) -> Bytes:
        return np.asarray(np.clip((patches.encode(piece) - low) / step + 0.5, 0, 255), np.uint8)

    with byte_rows(count, patches.size) as stored:
        with bar("Encoding", count) as progress:
            done = 0
            for block in each(as_bytes, pieces):
                stored[done : done + len(block)] = block
                done += len(block)
                progress.update(len(block))
        matrix = Matrix(stored, step * scale)
        feature_mean = (low + matrix.mean * step).reshape(patches.feature_mean.shape)
        yield Encoded(replace(patches, feature_mean=feature_mean), matrix, scale)


ENCODERS: dict[str, Callable[[Bytes, Options], AbstractContextManager[Encoded]]] = {
    "pixels": _pixels,
    "patches": _patches,
}
