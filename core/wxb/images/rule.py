"""The preprocessing rule: the picture that a viewer shows, squashed whole to the model's size.

Each model carries its rule (docs/model-file.md). What a stored rule does must never change.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from PIL import ExifTags, Image, ImageOps

from wxb.arrays import Bytes
from wxb.images import depth
from wxb.limits import MAX_SIDE

Background = Literal["on white", "on black", "on gray"]
_Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A model file that asks for any other step, or for another value, is refused."""

    shape: tuple[_Side, _Side, int]
    """Height, width and channels."""
    orientation: Literal["upright"] = "upright"
    transparency: Background = "on white"
    deep_range: tuple[float, float] | None = None
    """The values that become black and white in a deep image; by default, its full scale."""
    resize: Literal["squash"] = "squash"
    filter: Literal["bicubic"] = "bicubic"
    jpeg_draft: Annotated[int, Meta(ge=1, le=64)] = 3
    """A JPEG is decoded at a reduced size, but at least this many times the model's."""
    gray: Literal["ITU-R 601, after resizing"] = "ITU-R 601, after resizing"

    @property
    def draft_side(self) -> int:
        return self.jpeg_draft * max(self.shape[:2])

    def __post_init__(self) -> None:
        if self.shape[2] not in (1, 3):
            raise ValueError(f"its images have {self.shape[2]} channels, not 1 or 3")
        if self.deep_range and not -1e30 < self.deep_range[0] < self.deep_range[1] < 1e30:
            raise ValueError(f"its deep_range, {self.deep_range}, does not run from low to high")


_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def apply(image: Image.Image, rule: Rule, ours: bool) -> tuple[Bytes, tuple[int, int]]:
    """The pixels, and the upright size that they came from. Only an image of `ours` is altered."""
    height, width, channels = rule.shape
    size, box = image.size, None
    # libjpeg can decode at 1/2, 1/4 or 1/8 of the size, which makes a photo ten times cheaper.
    # For HEIC, a draft would be the file's thumbnail, which may be another picture altogether.
    if ours and image.format == "JPEG" and (draft := image.draft(None, (rule.draft_side,) * 2)):
        box = draft[1]
    image, orientation = _eight_bit(image, rule.deep_range)
    if image.mode == "RGBA":
        canvas = Image.new("RGB", image.size, rule.transparency.removeprefix("on "))
        canvas.paste(image, mask=image)
        image = canvas
    size = size if box else image.size
    if orientation >= 5:
        width, height, size = height, width, (size[1], size[0])
    image = _turned(image.resize((width, height), Image.Resampling.BICUBIC, box), orientation)
    image = image.convert("RGB" if channels == 3 else "L")
    return np.ndarray(rule.shape, np.uint8, image.tobytes()), size


def upright(image: Image.Image) -> Image.Image:
    """As L, RGB or RGBA, at its full size."""
    return _turned(*_eight_bit(image, None))


def _eight_bit(image: Image.Image, span: tuple[float, float] | None) -> tuple[Image.Image, int]:
    """An L, RGB or RGBA image, and the EXIF orientation that it still needs."""
    keyed_out = depth.colour_key_mask(image)
    flat = depth.eight_bit(image, span)
    image.load()  # First: TIFF turns itself as it loads, and PNG may keep its tag at the end.
    if keyed_out is not None:
        flat = flat.convert("RGB")
        flat.putalpha(ImageOps.invert(keyed_out.convert("L")))
    elif flat.has_transparency_data and flat.mode != "RGBA":
        flat = (flat.convert("LA") if flat.mode == "La" else flat).convert("RGBA")
    elif flat.mode not in ("L", "RGB", "RGBA"):
        flat = flat.convert("RGB")
    return flat, _orientation(image)


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in _UPRIGHT else 1
    except Exception:  # A viewer shows a picture with unreadable metadata as it is stored.
        return 1
