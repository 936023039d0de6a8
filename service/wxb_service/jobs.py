"""The work behind each route that takes images, in steps that the scheduler can interleave."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from wxb.answers import Answers, joined
from wxb.arrays import Bytes
from wxb.errors import ImageError, WxbError
from wxb.images import Opened, Picture, open_image
from wxb.limits import Limits
from wxb.model import Model
from wxb.results import Prediction
from wxb_service.intake import uploads
from wxb_service.intake.body import Body, unpacked
from wxb_service.scheduler import Classify, Expect, Job, costs

T = TypeVar("T")

_STEP_SECONDS = 0.002
_MOST_AT_A_TIME = 64


class Scored(NamedTuple):
    """Many images. Only the readable ones have answers."""

    answers: Answers
    outcomes: list[tuple[int, int] | ImageError | None]
    """For each image: what is wrong with it, or the size that it was resized from."""


def predict(body: Body, model: Model, top_k: int | None, limits: Limits) -> Job[Prediction]:
    more = costs.scoring(model) + costs.writing(len(model.labels))
    picture = yield from _one_picture(body, model, limits, more)
    prediction: Prediction = yield Classify(model, picture, top_k)
    return prediction


def with_picture(body: Body, model: Model, limits: Limits, use: Callable[[Picture], T]) -> Job[T]:
    """For an answer that has a number, or a colour, for each pixel."""
    more = costs.scoring(model) + costs.writing(model.shape[0] * model.shape[1] + 4000)
    return use((yield from _one_picture(body, model, limits, more)))


def later(seconds: float, work: Callable[[], T]) -> Job[T]:
    yield Expect(seconds)
    return work()


def score_files(
    files: Sequence[bytes | ImageError], model: Model, limits: Limits, then: Expect
) -> Job[Scored]:
    """`then` is what the caller will need for its answer."""
    opened: list[Opened | ImageError] = []
    area, seconds = 0, 0.0
    for index, file in enumerate(files):
        opened.append(image := _opened(file, model, limits))
        if isinstance(image, Opened):
            area, seconds = area + image.area, seconds + costs.decoding(image)
        if area > limits.request_pixels:
            raise _too_many_pixels(limits)
        if index % 16 == 15:
            yield None
    yield Expect(seconds + len(files) * costs.scoring(model) + then.seconds, then.extra_bytes)

    outcomes: list[tuple[int, int] | ImageError | None] = []
    parts, waiting, at_a_time = [], [], _at_a_time(model)
    for image in opened:
        try:
            if isinstance(image, ImageError):
                raise image
            picture = image.decode()
        except ImageError as error:
            outcomes.append(error.bare())
        else:
            outcomes.append(picture.resized_from)
            waiting.append(picture.pixels)
        if len(waiting) == at_a_time:
            parts.append(costs.answers(model, np.array(waiting)))
            waiting = []
        if not waiting or isinstance(image, ImageError) or not image.short_cut:
            yield None
    if waiting or not parts:
        parts.append(costs.answers(model, np.array(waiting, np.uint8).reshape(-1, *model.shape)))
    return Scored(joined(parts), outcomes)


def score_pixels(pixels: Bytes, model: Model, then: Expect) -> Job[Answers]:
    yield Expect(len(pixels) * costs.scoring(model) + then.seconds, then.extra_bytes)
    parts, at_a_time = [], _at_a_time(model)
    for start in range(0, max(1, len(pixels)), at_a_time):
        parts.append(costs.answers(model, pixels[start : start + at_a_time]))
        yield None
    return joined(parts)


def _one_picture(body: Body, model: Model, limits: Limits, more_seconds: float) -> Job[Picture]:
    data = body.data if body.is_light else (yield from unpacked(body, limits))
    image = _opened(uploads.one_image(data, body.content_type, limits), model, limits)
    if isinstance(image, ImageError):
        raise image
    if image.area > limits.request_pixels:
        raise _too_many_pixels(limits)
    yield Expect(
        costs.decoding(image) + more_seconds, body.growth(data) if body.is_compressed else 0
    )
    return image.decode()


def _opened(file: bytes | ImageError, model: Model, limits: Limits) -> Opened | ImageError:
    try:
        return (
            file
            if isinstance(file, ImageError)
            else open_image(file, model.rule, limits.image_pixels)
        )
    except ImageError as error:
        return error.bare()


def _at_a_time(model: Model) -> int:
    return max(1, min(_MOST_AT_A_TIME, int(_STEP_SECONDS / (costs.scoring(model) + 1e-9))))


def _too_many_pixels(limits: Limits) -> WxbError:
    return WxbError(
        f"The images add up to more than {limits.request_pixels / 1e6:g} megapixels. Send fewer "
        "at a time.",
        "request_too_large",
        413,
    )
