"""The one way from an image to a model's pixels, for the trainer, the commands and the service."""

import io
import os
from typing import Any, BinaryIO

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wxb.arrays import Bytes
from wxb.errors import ImageError, check_resources
from wxb.images import formats, plain
from wxb.images.rule import Rule as Rule
from wxb.images.rule import apply, upright
from wxb.limits import Limits

File = bytes | str | os.PathLike[str] | BinaryIO
ImageLike = File | Image.Image | NDArray[Any]
"""An encoded file's bytes, path or open file, a PIL image, or a uint8 array of H×W or H×W×C."""


class Picture(Struct, frozen=True, gc=False):
    pixels: Bytes
    resized_from: tuple[int, int] | None
    """The upright width and height, if they were not the model's."""


class Opened(Struct, frozen=True, gc=False):
    """An image of which only the header has been read."""

    data: bytes
    rule: Rule
    max_pixels: int
    short_cut: plain.Decoder | None
    """For a plain file of the model's own size."""
    area: int
    decoded_area: int
    """Less than the area for a JPEG, which is decoded at a reduced size."""

    def decode(self) -> Picture:
        return _decode(self.data, self.rule, self.max_pixels, self.short_cut)


def open_image(data: bytes, rule: Rule, max_pixels: int = Limits.image_pixels) -> Opened:
    """Check the header, so that a caller can weigh the cost before it decodes.

    No decoder is kept open meanwhile: a batch of a thousand would hold too much.
    """
    if short_cut := plain.decoder(data, rule.shape, max_pixels):
        area = rule.shape[0] * rule.shape[1]
        return Opened(data, rule, max_pixels, short_cut, area, area)
    image = formats.open_file(data, max_pixels, rule.draft_side)
    area = image.width * image.height
    if image.format == "JPEG" and "progressive" not in image.info:
        image.draft(None, (rule.draft_side,) * 2)
    return Opened(data, rule, max_pixels, None, area, image.width * image.height)


def read_image(source: ImageLike, rule: Rule, max_pixels: int = Limits.image_pixels) -> Picture:
    """The picture that a person would see, as bytes of the rule's shape."""
    if isinstance(source, np.ndarray):
        if source.shape == rule.shape and source.dtype == np.uint8:
            return Picture(source, None)
        source = from_array(source)
    if isinstance(source, Image.Image):
        return _fit(source, rule, ours=False)
    data = read_bytes(source)
    return _decode(data, rule, max_pixels, plain.decoder(data, rule.shape, max_pixels))


def check_several(images: object) -> None:
    """A string would be taken letter by letter, and one image's array row by row."""
    one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] in (1, 3, 4)
    if isinstance(images, str | bytes) or one_array:
        raise ImageError("Got one image, and expected a list. Use predict().", "invalid_request")


def as_file(image: Image.Image) -> bytes:
    """A lossless file that any rule reads as it would read `image`."""
    buffer = io.BytesIO()
    with formats.clear_errors(image.format, image.size):
        if image.mode[0] in "IF" and image.format != "PPM" and not image.has_transparency_data:
            image.load()
            ImageOps.exif_transpose(image).save(buffer, "TIFF")
        else:
            # Compressing a thumbnail takes longer than sending it.
            image = upright(image)
            is_plain = image.width * image.height <= 64 * 64 and image.mode != "RGBA"
            image.save(buffer, "PPM" if is_plain else "PNG", compress_level=1)
    return buffer.getvalue()


def read_bytes(source: File) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        return source.read()
    try:
        with open(source, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs 3 µs a file)
            return file.read()
    except (OSError, ValueError) as error:  # ValueError: a name that the system cannot spell.
        check_resources(error)
        cause = error.strerror if isinstance(error, OSError) else error
        raise ImageError(f"Cannot read the file: {cause}.", "unreadable_file") from error


def from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    layout = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not layout or not array.size:
        raise ImageError(
            f"Got a {array.dtype} array of shape {array.shape}. An image must be uint8, from 0 "
            "to 255, and H×W or H×W×C with 1, 3 or 4 channels.",
            "invalid_array",
        )
    return Image.fromarray(array)


def _decode(data: bytes, rule: Rule, max_pixels: int, short_cut: plain.Decoder | None) -> Picture:
    if short_cut and (pixels := short_cut(data, rule.shape)) is not None:
        return Picture(pixels, None)
    return _fit(formats.open_whole(data, max_pixels, rule.draft_side), rule, ours=True)


def _fit(image: Image.Image, rule: Rule, ours: bool) -> Picture:
    with formats.clear_errors(image.format, image.size):
        pixels, size = apply(image, rule, ours)
    return Picture(pixels, None if size == (rule.shape[1], rule.shape[0]) else size)
