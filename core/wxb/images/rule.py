"""The preprocessing rule: the picture that a viewer shows, squashed whole to the model's size.

Each model carries its rule (docs/model-file.md). What a stored rule does must never change.
"""

import io
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from PIL import ExifTags, Image

from wxb.arrays import Bytes
from wxb.images.formats import unsupported
from wxb.limits import MAX_SIDE

_Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A model file that asks for any other step, or for another value, is refused."""

    shape: tuple[_Side, _Side, int]
    """Height, width and channels."""
    orientation: Literal["upright"] = "upright"
    transparency: Literal["on white"] = "on white"
    resize: Literal["squash"] = "squash"
    filter: Literal["bicubic"] = "bicubic"
    jpeg_draft: Annotated[int, Meta(ge=1, le=64)] = 3
    """A JPEG is decoded at a reduced size, but at least this many times the model's."""
    gray: Literal["ITU-R 601, after resizing"] = "ITU-R 601, after resizing"

    def __post_init__(self) -> None:
        if self.shape[2] not in (1, 3):
            raise ValueError(f"its images have {self.shape[2]} channels, not 1 or 3")


_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_BITS_PER_SAMPLE, _COMPRESSION, _PHOTOMETRIC, _PLANAR = 258, 259, 262, 284


def apply(image: Image.Image, rule: Rule, ours: bool) -> tuple[Bytes, tuple[int, int]]:
    """The pixels, and the upright size that they came from. Only an image of `ours` is altered."""
    height, width, channels = rule.shape
    size, box = image.size, None
    # libjpeg can decode at 1/2, 1/4 or 1/8 of the size, which makes a photo ten times cheaper.
    if ours and (draft := image.draft(None, (rule.jpeg_draft * max(width, height),) * 2)):
        box = draft[1]
    image, orientation = _flattened(image)
    size = size if box else image.size
    if orientation >= 5:
        width, height, size = height, width, (size[1], size[0])
    image = _turned(image.resize((width, height), Image.Resampling.BICUBIC, box), orientation)
    image = image.convert("RGB" if channels == 3 else "L")
    return np.ndarray(rule.shape, np.uint8, image.tobytes()), size


def flat_and_upright(image: Image.Image) -> Image.Image:
    return _turned(*_flattened(image))


def _flattened(image: Image.Image) -> tuple[Image.Image, int]:
    """An opaque L or RGB image, and the EXIF orientation that it still needs."""
    tags = getattr(image, "tag_v2", {})
    raw_planes = tags.get(_PLANAR) == 2 and tags.get(_COMPRESSION, 1) == 1
    if raw_planes and max(tags.get(_BITS_PER_SAMPLE, [1])) > 8:  # Pillow scrambles these.
        raise unsupported("The TIFF has uncompressed 16-bit planes, which we cannot read")
    keyed_out = _colour_key_mask(image)
    image.load()  # First: TIFF turns itself as it loads, and PNG may keep its tag at the end.
    return _on_white(_eight_bit(image), keyed_out), _orientation(image)


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in _UPRIGHT else 1
    except Exception:  # A viewer shows a picture with unreadable metadata as it is stored.
        return 1


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey images down; Pillow's own conversion would clip them to white."""
    if image.mode[0] not in "IF":
        return image
    tags = getattr(image, "tag_v2", {})
    bits = 12 if tags.get(_BITS_PER_SAMPLE) == (12,) else 16
    white = 1 if image.mode == "F" else 2**bits - 1
    values = np.array(image, np.float32)
    # Of the files that Pillow holds in 32 bits, only a PGM says what white is.
    if not 0 <= values.min() <= values.max() <= white or (
        image.mode == "I" and image.format != "PPM"
    ):
        raise unsupported(
            f"The image's values run from {values.min():g} to {values.max():g} on no known scale, "
            "so its brightness is unclear"
        )
    values *= 255 / white
    grey = np.rint(values, out=values).astype(np.uint8)
    return Image.fromarray(255 - grey if tags.get(_PHOTOMETRIC) == 0 else grey)


def _on_white(image: Image.Image, keyed_out: Image.Image | None) -> Image.Image:
    if keyed_out is not None:
        image = image.convert("RGB")
        image.paste("white", mask=keyed_out)
        return image
    if image.has_transparency_data:
        if image.mode == "La":
            image = image.convert("LA")
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        canvas = Image.new("RGB", image.size, "white")
        canvas.paste(layer, mask=layer)
        return canvas
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _colour_key_mask(image: Image.Image) -> Image.Image | None:
    """Where a PNG of 2, 4 or 16 bits has its one transparent colour.

    Pillow rescales such pixels but not the key, and so would hide the wrong ones.
    """
    key, tiles = image.info.get("transparency"), getattr(image, "tile", None)
    if key is None or image.format != "PNG":
        return None
    stored = tiles[0].args if tiles else image.mode
    if stored in ("L;2", "L;4", "I;16", "I;16B"):
        return Image.fromarray(np.asarray(image) == key * {"L;2": 85, "L;4": 17}.get(stored, 1))
    if stored == "RGB;16B":
        high, low = np.divmod(np.array(key, np.uint16), 256)
        matches = (_low_bytes(image) == low).all(axis=2)
        return Image.fromarray(matches & (np.asarray(image) == high).all(axis=2))
    return None


def _low_bytes(image: Image.Image) -> Bytes:
    """Pillow keeps each 16-bit sample's first byte. Told that it is little-endian, the second."""
    file = image.fp  # type: ignore[attr-defined]
    file.seek(0)
    twin = Image.open(io.BytesIO(file.read()), formats=["PNG"])
    twin.tile = [tile._replace(args="RGB;16L") for tile in twin.tile]
    return np.asarray(twin)
