"""Choosing a preprocessing rule that keeps the pictures.

White shapes on transparency vanish on white, and so do 16-bit data that span few of their levels.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
from PIL import Image, ImageColor

from wxb.arrays import Shape
from wxb.errors import ImageError
from wxb.images import Rule, depth, formats, from_array, read_bytes
from wxb.images.rule import Background, upright
from wxb.limits import Limits
from wxb.parallel import each, slices
from wxb_trainer.datasets.parts import Listing, Source, Sources

_SAMPLE = 100
_BACKGROUNDS: tuple[Background, ...] = get_args(Background)
_VISIBLE = 24  # The least mean difference from the background, of 255, at which a shape counts.


class _Found(NamedTuple):
    erased_on: list[Background]
    span: tuple[float, float] | None = None
    """Of a deep image's values, but for the odd dead or hot pixel."""
    full_scale: int | None = None


def rule_for(listing: Listing, shape: Shape) -> Rule:
    """The usual rule, unless it would erase pictures of a sample. Then all are looked at."""
    labels = listing.labels[~listing.is_val]
    order = np.argsort(labels, kind="stable")
    firsts = np.unique(labels, return_index=True)[1]  # Every class has a say, however small.
    sample = np.union1d(order[:: 1 + len(order) // _SAMPLE], firsts)
    usual = Rule(shape)
    if _chosen(shape, listing.only(sample).images) == usual:
        return usual
    return _chosen(shape, listing.images[: len(labels)])


def _chosen(shape: Shape, sources: Sources) -> Rule:
    pieces = each(lambda some: list(_surveyed(sources[some])), slices(len(sources), 16))
    found = [one for piece in pieces for one in piece]
    background = min(_BACKGROUNDS, key=lambda name: sum(name in one.erased_on for one in found))
    spans = [one.span for one in found if one.span]
    if not spans:
        return Rule(shape, transparency=background)
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    white = max(one.full_scale or 0 for one in found)
    if low == high or (0 <= low <= high <= white and high - low > white / 4):
        return Rule(shape, transparency=background)
    margin = (high - low) / 10  # For later images that reach a little further.
    return Rule(shape, transparency=background, deep_range=(low - margin, high + margin))


def _surveyed(sources: Sources) -> Iterator[_Found]:
    for source in sources:
        with suppress(ImageError):
            image = _opened(source)
            with formats.clear_errors(image.format, image.size):
                if depth.is_deep(image):
                    values = depth.samples(image)
                    if np.isfinite(values).all():
                        low, high = np.quantile(values, [0.001, 0.999], method="nearest").tolist()
                        yield _Found([], (low, high), depth.full_scale(image))
                    if image.mode != "RGBA":
                        continue
                if image.has_transparency_data:
                    yield _Found(_erased_on(upright(image)))


def _opened(source: Source) -> Image.Image:
    if isinstance(source, np.ndarray):
        return from_array(source)
    return formats.open_file(read_bytes(source), Limits.image_pixels)


def _erased_on(image: Image.Image) -> list[Background]:
    step = 1 + max(image.size) // 256
    pixels = np.asarray(image)[::step, ::step].astype(np.float32)
    colours, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() == 255 or not alpha.any():
        return []

    def contrast(background: str) -> float:
        level = ImageColor.getrgb(background.removeprefix("on "))[0]
        return float(np.average(np.abs(colours - level).max(axis=2), weights=alpha))

    return [background for background in _BACKGROUNDS if contrast(background) < _VISIBLE]
