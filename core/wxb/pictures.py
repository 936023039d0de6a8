"""Pictures of what a model has learnt, and of why it answered as it did."""

import io
import math
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wxb.arrays import Bytes, Floats
from wxb.images import from_array
from wxb.model import Model
from wxb.results import Explanation
from wxb.text import printable

_INK = "#1c2330"
_FOR, _AGAINST = np.array([214, 69, 36]), np.array([36, 104, 214])
MOST_TILES = 1024


def templates(model: Model) -> Image.Image:
    """Each class's row of W as a labelled picture; for a patch model, the filters."""
    title, tiles, captions = model.features.gallery(model.W, model.labels)
    if len(tiles) > MOST_TILES:
        title, tiles = f"{title} (the first {MOST_TILES:,} of {len(tiles):,})", tiles[:MOST_TILES]
    count = len(tiles)
    if captions:
        side, gap, strip = 128, 16, 40
        across = min(count, max(5, math.ceil(math.sqrt(count))))
    else:
        side, gap, strip, across = 24, 4, 0, max(16, math.ceil(math.sqrt(2 * count)))
    cell_width, cell_height = side + gap, side + strip + (0 if captions else gap)
    size = across * cell_width - gap + 32, math.ceil(count / across) * cell_height + 56
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((16, 12), title, _INK, _font(18))
    for index, tile in enumerate(tiles):
        left, top = 16 + index % across * cell_width, 46 + index // across * cell_height
        sheet.paste(_enlarged(_stretched(tile), side), (left, top))
        if captions:
            lines = _wrapped(printable(captions[index]), side + gap // 2)
            draw.text((left, top + side + 4), lines, _INK, _font(14), spacing=2)
    return sheet


def template(model: Model, label: str, side: int = 256) -> Image.Image:
    """One class's template; for a patch model, the filters that count most for it."""
    row = model.W[model.row_of(label)]
    return _enlarged(_stretched(model.features.portrait(row)), side)


def heat_map(explanation: Explanation, side: int = 256) -> Image.Image:
    """Red where pixels raised the score, blue where they lowered it, white where neither."""
    shares = np.array(explanation.contributions)[:, :, None]
    strength = np.minimum(np.abs(shares) / (np.quantile(np.abs(shares), 0.99) or 1), 1)
    colours = 255 + strength * (np.where(shares > 0, _FOR, _AGAINST) - 255)
    return _enlarged(colours.round().astype(np.uint8), side)


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _stretched(tile: Floats) -> Bytes:
    """Zero is mid-grey. The largest hundredth is clipped, or it would wash out the rest."""
    reach = np.quantile(np.abs(tile), 0.99) or 1
    return np.asarray(np.clip(127.5 + 127.5 * tile / reach, 0, 255).round(), np.uint8)


def _enlarged(pixels: Bytes, side: int) -> Image.Image:
    height, width = (max(1, length * side // max(pixels.shape[:2])) for length in pixels.shape[:2])
    return from_array(pixels).resize((width, height), Image.Resampling.NEAREST)


def _wrapped(text: str, width: int) -> str:
    """At most two lines of `width` pixels, broken at a space where there is one."""

    def fitting(rest: str) -> int:
        lengths = range(min(len(rest), 40), 0, -1)
        return next((n for n in lengths if _font(14).getlength(rest[:n]) <= width), 0)

    cut = fitting(text)
    if cut == len(text):
        return text
    cut = text.rfind(" ", cut // 2, cut + 1) + 1 or cut
    rest = text[cut:]
    if fitting(rest) < len(rest):
        rest = rest[: fitting(rest) - 2] + "…"
    return f"{text[:cut]}\n{rest}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Our own copy, since a container has no fonts and Pillow's has no Chinese."""
    return ImageFont.truetype(Path(__file__).parent / "fonts/wqy-microhei.woff2", size)
