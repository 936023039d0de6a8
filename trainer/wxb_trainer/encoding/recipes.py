"""For each kind of features: how an image is stored as a row, and how the rows are scaled."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wxb.arrays import Bytes, Floats
from wxb.features import Encoder, Features, Pixels
from wxb.images import Rule
from wxb.model import Model
from wxb.network import Network
from wxb.parallel import each, slices
from wxb_trainer.datasets.checks import check_classes
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoders import network_for
from wxb_trainer.encoding import stream
from wxb_trainer.encoding.budget import check_room
from wxb_trainer.encoding.choice import plain_shape
from wxb_trainer.encoding.filters import FEATURES_A_FILTER, learn_patches
from wxb_trainer.encoding.stream import Encoding
from wxb_trainer.encoding.survey import rule_for
from wxb_trainer.optim.matrix import Matrix, Rows
from wxb_trainer.options import Options

_SAMPLE = 1000
_QUICKER = {"dinov2": "--features mobilenet is several times as quick, and less accurate."}

Finished = tuple[Features, Matrix, Floats | float]


@dataclass(frozen=True)
class Recipe:
    encoding: Encoding
    width: int
    dtype: type[np.generic]
    finish: Callable[[Rows, int], Finished]
    """From all the rows, and how many of the first are trained on: only those set the mean."""


def recipe_for(listing: Listing, kind: str, options: Options) -> Recipe:
    rows, classes = len(listing.labels) * (1 + options.mirror), len(listing.trained_classes)
    if kind == "pixels":
        shape = plain_shape(listing, options)
        check_room(rows, math.prod(shape), 1, classes, "a smaller --size")
        return _pixels(rule_for(listing, shape))
    if kind == "patches":
        shape, width = plain_shape(listing, options), FEATURES_A_FILTER * options.filters
        sample_bytes = min(rows, _SAMPLE) * (8 * width + 2 * math.prod(shape))
        check_room(rows, width, 1, classes, "fewer --filters", sample_bytes)
        return _patches(listing, rule_for(listing, shape), options)
    network, emphasis = network_for(kind, options)
    width, (_, down, across, channels) = (
        network.outputs["features"].shape[1],
        network.inputs["pixels"].shape,
    )
    check_room(rows, width, 4, classes, "--features pixels", 6 * len(network.graph))
    rule = rule_for(listing, (down, across, channels))
    return _encoder(network, rule, emphasis, _QUICKER.get(kind, ""))


def encoding_of(model: Model) -> Encoding:
    """How images become a finished model's x."""
    features = model.features
    if isinstance(features, Encoder):  # Cached before centring, so that every model can use them.
        return replace(_encoder(features.network, model.rule).encoding, mean=features.feature_mean)
    return Encoding(model.rule, features.encode, features.operations)


def _pixels(rule: Rule) -> Recipe:
    def finish(rows: Rows, count: int) -> Finished:
        matrix = Matrix(rows, 1 / 255, count)
        return Pixels(matrix.mean.reshape(rule.shape)), matrix, 1 / 255

    return Recipe(Encoding(rule), math.prod(rule.shape), np.uint8, finish)


def _patches(listing: Listing, rule: Rule, options: Options) -> Recipe:
    rng = np.random.default_rng(options.seed)
    sample = _sample(listing, rule, rng)
    patches = learn_patches(sample, sample.mean(axis=0).astype(np.float32), options.filters, rng)
    seen = np.concatenate(
        list(each(lambda rows: patches.encode(sample[rows]), slices(len(sample), 32)))
    )
    # Each feature is kept as a byte that spans the sample's range, and some more on both sides.
    # The rounding error is about a hundredth of the feature's spread.
    span = np.ptp(seen, axis=0)
    margin = 0.15 * (span + span.mean()) + 1e-3
    low, step = np.maximum(seen.min(axis=0) - margin, 0), (span + 2 * margin) / 255
    scale = _standardising(seen)

    def as_bytes(pixels: Bytes) -> Bytes:
        return np.asarray(np.clip((patches.encode(pixels) - low) / step + 0.5, 0, 255), np.uint8)

    def finish(rows: Rows, count: int) -> Finished:
        matrix = Matrix(rows, step * scale, count)
        feature_mean = (low + matrix.mean * step).reshape(patches.feature_mean.shape)
        return replace(patches, feature_mean=feature_mean), matrix, scale

    return Recipe(Encoding(rule, as_bytes, patches.operations), patches.size, np.uint8, finish)


def _encoder(
    network: Network, rule: Rule, emphasis: Floats | float = 1.0, quicker: str = ""
) -> Recipe:
    width = network.outputs["features"].shape[1]
    uncentred = Encoder(network, np.zeros(width, np.float32))

    def finish(rows: Rows, count: int) -> Finished:
        scale = emphasis * _standardising(rows[np.arange(0, count, 1 + count // (4 * _SAMPLE)), :])
        matrix = Matrix(rows, scale, count)
        return Encoder(network, matrix.mean), matrix, scale

    encoding = Encoding(rule, uncentred.encode, network.operations, network.digest, quicker=quicker)
    return Recipe(encoding, width, np.float32, finish)


def _standardising(sample: Floats) -> Floats:
    """Brings the features to about one spread, without magnifying those that hardly vary."""
    spread = sample.std(axis=0)
    return np.asarray(1 / (spread + 0.1 * spread.mean() + 1e-3))


def _sample(listing: Listing, rule: Rule, rng: np.random.Generator) -> Bytes:
    """The pixels of some readable images, drawn at random."""
    order = rng.permutation(len(listing.labels) - listing.val)
    for some in slices(len(order), _SAMPLE):
        sample = stream.decode_all(listing.only(order[some]), rule, "Sampling")
        if len(sample.pixels):
            break
    else:
        check_classes(sample.listing)
    return sample.pixels
