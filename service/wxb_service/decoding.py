"""Decoding a request's images, once their headers show that the request is within its limits."""

from collections.abc import Sequence
from typing import Any

from wxb.errors import ImageError, WxbError
from wxb.images import Opened, Picture, open_image
from wxb.limits import Limits
from wxb.model import Model
from wxb_service import lanes

# Rough costs in seconds, enough to tell a small request from a large one.
_PER_IMAGE, _PER_PIXEL, _PER_OPERATION, _PER_CLASS = 2e-5, 2e-8, 3e-11, 3e-7


def decode_all(
    files: Sequence[bytes | ImageError], model: Model, limits: Limits, environ: dict[str, Any]
) -> list[Picture | ImageError]:
    """A picture or an error for each file."""
    seconds = len(files) * (_PER_IMAGE + scoring_seconds(model))
    opened: list[Opened | ImageError] = []
    area = 0
    for file in files:
        lanes.expect_work(environ, seconds)
        try:
            if isinstance(file, ImageError):
                raise file
            opened.append(header := open_image(file, model.rule, limits.image_pixels))
            area += header.area
        except ImageError as error:
            opened.append(error.bare())
        if area > limits.request_pixels:
            raise WxbError(
                f"The images add up to more than {limits.request_pixels / 1e6:g} megapixels. Send "
                "fewer at a time.",
                "request_too_large",
                413,
            )
    lanes.expect_work(environ, seconds + area * _PER_PIXEL)
    decoded: list[Picture | ImageError] = []
    for each in opened:
        lanes.expect_work(environ, 0)  # The costs are those of PNG; AVIF's are far higher.
        decoded.append(each if isinstance(each, ImageError) else _decoded(each))
    return decoded


def decode_one(
    file: bytes | ImageError, model: Model, limits: Limits, environ: dict[str, Any]
) -> Picture:
    [picture] = decode_all([file], model, limits, environ)
    if isinstance(picture, ImageError):
        raise picture.bare()
    return picture


def scoring_seconds(model: Model) -> float:
    operations = model.features.operations + model.weights.size
    return operations * _PER_OPERATION + len(model.labels) * _PER_CLASS


def _decoded(opened: Opened) -> Picture | ImageError:
    try:
        return opened.decode()
    except ImageError as error:
        return error.bare()
