"""What work costs on this machine, in seconds. It is measured as each model warms up."""

import io
import math
import random
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from PIL import Image

from wxb.answers import Answers
from wxb.arrays import Bytes
from wxb.images import Opened, Rule, read_image
from wxb.images.formats import format_of
from wxb.model import Model
from wxb.results import ClassScore

# Decoding costs in units of one pixel of a PNG: to start, for each decoded pixel, for each byte.
_PLAIN = 1000, 1, 0
_USUAL = 6000, 1, 0.5
_SLOW: dict[str | None, tuple[float, float, float]] = {
    "AVIF": (1_000_000, 4, 10),
    "HEIC": (1_000_000, 4, 10),
    "WebP": (20_000, 2, 4),
}
_SIDE = 128

_scoring: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


class Machine(NamedTuple):
    a_pixel: float
    a_class: float


def warm_up(model: Model) -> None:
    """Start the model's runtime, and time it. Raises if the model cannot score an image."""
    one = _noise(1, *model.shape)
    model.answers(one)
    seconds = _quickest(lambda: model.answers(one))
    if seconds < 3e-4:  # Then much of that was the call, which a batch pays only once.
        many = one.repeat(8, axis=0)
        seconds = _quickest(lambda: model.answers(many)) / 8
    _scoring[model] = seconds


def scoring(model: Model) -> float:
    """For one image."""
    return _scoring.get(model, 0.0)


def answers(model: Model, pixels: Bytes) -> Answers:
    """Score images, and correct a cost that was measured while the machine was throttled."""
    start = perf_counter()
    scored = model.answers(pixels)
    if len(pixels) and (seconds := (perf_counter() - start) / len(pixels)) < scoring(model) / 2:
        _scoring[model] = seconds
    return scored


def decoding(image: Opened) -> float:
    start, a_pixel, a_byte = _PLAIN if image.short_cut else _SLOW.get(format_of(image.data), _USUAL)
    return (start + a_pixel * image.decoded_area + a_byte * len(image.data)) * machine().a_pixel


def writing(classes: int) -> float:
    """For so many classes' scores in an answer."""
    return classes * machine().a_class


def parsing(size: int) -> float:
    """For a body of so many bytes, in the dearest of its forms."""
    return size * machine().a_pixel


@cache
def machine() -> Machine:
    """Measured once, as the app is built: what it imports is then shared by all workers."""
    Image.fromarray(_noise(_SIDE, _SIDE, 3) // 8).save(file := io.BytesIO(), "PNG")
    rule, numbers = Rule((32, 32, 3)), np.linspace(0, 1, 500).tolist()
    return Machine(
        _quickest(lambda: read_image(file.getvalue(), rule)) / _SIDE**2,
        _quickest(lambda: msgspec.json.encode([ClassScore("a", n, n) for n in numbers]))
        * 2
        / len(numbers),
    )


def _noise(*shape: int) -> Bytes:
    """Importing numpy.random just for this would cost every worker time and memory."""
    return np.frombuffer(random.Random(0).randbytes(math.prod(shape)), np.uint8).reshape(shape)


def _quickest(work: Callable[[], object]) -> float:
    def timed() -> float:
        start = perf_counter()
        work()
        return perf_counter() - start

    return min(timed() for _ in range(3))
