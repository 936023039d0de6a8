"""Filling a report's template. Users' text is escaped, and pictures are embedded."""

import base64
import io
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape
from PIL import Image

from wxb.files import atomic_write
from wxb.images import Picture, Rule, from_array
from wxb.text import percent, span
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding.stream import picture_of

_THUMBNAIL = 168
_BREAKS = re.compile("(?<=[/_])(?!_)")


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "span": span,
        "count": "{:,}".format,
        "data_url": data_url,
        "breakable": _breakable,
    }
    with atomic_write(path) as file:
        file.write(environment.get_template(template).render(values).encode())


def thumbnail(images: Listing, index: int, rule: Rule) -> str | None:
    """The picture as the model sees it. It is read again, since no run keeps every picture."""
    picture = picture_of(images.images[index], rule)
    if not isinstance(picture, Picture):
        return None
    image = from_array(picture.pixels)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return data_url(image, "JPEG" if max(image.size) > 64 else "PNG")


@lru_cache(maxsize=2048)
def _breakable(name: str) -> Markup:
    """Escaped, with places to break the line after each slash and underscore."""
    return Markup(_BREAKS.sub("<wbr>", escape(name)))


def data_url(image: Image.Image, kind: str = "PNG") -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=85)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(buffer.getvalue()).decode()}"
