"""Images of more than 8 bits a sample."""

import io
import sys

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from wxb.arrays import Bytes, Floats
from wxb.images.formats import unsupported

_BITS_PER_SAMPLE, _COMPRESSION, _PHOTOMETRIC, _PLANAR = 258, 259, 262, 284
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep(image: Image.Image) -> bool:
    """For colour, this can be told only before the image is loaded."""
    return image.mode[0] in "IF" or _stored_as(image)[:-1] in ("RGB;16", "RGBA;16")


def samples(image: Image.Image) -> Floats:
    """A deep image's own values: H×W, or H×W×3 without any alpha."""
    if image.mode[0] in "IF":
        return np.array(image, np.float32)
    low = _low_bytes(image)
    return np.asarray(np.asarray(image) * np.float32(256) + low)[..., :3]


def full_scale(image: Image.Image) -> int | None:
    """The value of white. Of the files that Pillow holds in 32 bits, only a PGM says."""
    if image.mode == "I" and image.format != "PPM":
        return None
    bits = 12 if getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE) == (12,) else 16
    return 1 if image.mode == "F" else 2**bits - 1


def eight_bit(image: Image.Image, span: tuple[float, float] | None) -> Image.Image:
    """Scale `span`, or else the full scale, to 0–255. Pillow's own conversion would clip."""
    tags = getattr(image, "tag_v2", {})
    raw_planes = tags.get(_PLANAR) == 2 and tags.get(_COMPRESSION, 1) == 1
    if raw_planes and max(tags.get(_BITS_PER_SAMPLE, [1])) > 8:  # Pillow scrambles these.
        raise unsupported("The TIFF has uncompressed 16-bit planes, which we cannot read")
    if not (is_deep(image) if span else image.mode[0] in "IF"):
        return image
    values, white = samples(image), full_scale(image)
    least, most = values.min(), values.max()
    if not (np.isfinite([least, most]).all() if span else white and 0 <= least <= most <= white):
        raise unsupported(
            f"The image's values run from {least:g} to {most:g} on no known scale, so its "
            "brightness is unclear"
        )
    low, high = span or (0, white or 1)
    values -= low
    values *= 255 / (high - low)
    scaled = np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)
    result = Image.fromarray(255 - scaled if tags.get(_PHOTOMETRIC) == 0 else scaled)
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    return result


def colour_key_mask(image: Image.Image) -> Image.Image | None:
    """Where a PNG of 2, 4 or 16 bits has its one transparent colour.

    Pillow rescales such pixels but not the key, and so would hide the wrong ones.
    """
    key, stored = image.info.get("transparency"), _stored_as(image)
    if key is None or image.format != "PNG":
        return None
    if stored in ("L;2", "L;4", "I;16", "I;16B"):
        return Image.fromarray(np.asarray(image) == key * {"L;2": 85, "L;4": 17}.get(stored, 1))
    if stored == "RGB;16B":
        return Image.fromarray((samples(_reopened(image)) == key).all(axis=2))
    return None


def _stored_as(image: Image.Image) -> str:
    """Pillow's name for the samples as the file has them."""
    tiles = getattr(image, "tile", None)
    arguments = tiles[0].args if tiles and image.format in ("PNG", "TIFF") else image.mode
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _low_bytes(image: Image.Image) -> Bytes:
    """Pillow keeps each 16-bit sample's high byte. Told the other byte order, it keeps the low."""
    stored, twin = _stored_as(image), _reopened(image)
    other = stored[:-1] + _OTHER_ORDER[stored[-1]]
    twin.tile = [
        tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
        for tile in twin.tile
    ]
    return np.asarray(twin)


def _reopened(image: Image.Image) -> ImageFile:
    file = image.fp  # type: ignore[attr-defined]
    file.seek(0)
    opened: ImageFile = type(image)(io.BytesIO(file.read()))  # type: ignore[assignment, call-arg]
    return opened
