"""Which files are images: a fixed list, recognised by content, and checked from the header."""

import io
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from PIL import Image

from wxb.errors import ImageError
from wxb.limits import MAX_SIDE

_Reader = Callable[[io.BytesIO], Image.Image]

_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8\xff)|(?P<WebP>RIFF....WEBP)|(?P<GIF>GIF8[79]a)"
    rb"|(?P<BMP>BM.{13}\0\0\0)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<PPM>P[1-6]\s)"
    rb"|(?P<AVIF>....ftyp(?:avi[fs]|m[is]f1(?:....){1,6}?avi[fs]))"
    rb"|(?P<HEIC>....ftyp(?:he[iv][cxms]|m[is]f1))",
    re.DOTALL,
)
_READERS = {
    "PNG": "PIL.PngImagePlugin.PngImageFile",
    "JPEG": "PIL.JpegImagePlugin.JpegImageFile",
    "WebP": "PIL.WebPImagePlugin.WebPImageFile",
    "GIF": "PIL.GifImagePlugin.GifImageFile",
    "BMP": "PIL.BmpImagePlugin.BmpImageFile",
    "TIFF": "PIL.TiffImagePlugin.TiffImageFile",
    "AVIF": "PIL.AvifImagePlugin.AvifImageFile",
    "HEIC": "pillow_heif.HeifImageFile",
    "PPM": "PIL.PpmImagePlugin.PpmImageFile",
}
_IMPOSTORS = {
    rb"%PDF": "a PDF document",
    rb"%!PS|\xc5\xd0\xd3\xc6": "a PostScript (EPS) file",
    rb"(?is).{0,300}<svg": "an SVG drawing",
    rb"(?is).{0,300}<(!doctype html|html|head|body)": "an HTML page",
    rb"PK\x03\x04": "a zip archive",
    rb"[\t\n\r -~]+\Z": "text",
}

# Damaged metadata does not hide a picture from a viewer, and should not fill our logs either.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def format_of(data: bytes) -> str | None:
    """The name of the listed format that `data` starts like."""
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None


def open_file(data: bytes, max_pixels: int) -> Image.Image:
    """Parse the header and nothing more."""
    name = format_of(data)
    if name is None:
        raise _not_an_image(data)
    with clear_errors(name):
        if name == "PNG" and data[12:16] == b"IHDR":  # An animated one allocates as it opens.
            _check_size(struct.unpack_from(">II", data, 16), max_pixels)
        image = _reader(name)(file := io.BytesIO(data))
        # An interrupted download can end in zeros, which libjpeg would take for picture.
        if name == "JPEG" and data.rfind(b"\xff\xd9") < file.tell():
            raise EOFError("it has no end marker")
    _check_size(image.size, max_pixels)
    return image


@contextmanager
def clear_errors(name: str | None) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into an error of our own."""
    try:
        yield
    except ImageError:
        raise
    except (Image.DecompressionBombError, MemoryError) as error:
        message = "The image is too large to decode. Scale it down first."
        raise ImageError(message, "image_too_large", 413) from error
    except Exception as error:
        if "unknown pixel mode" in str(error):
            raise unsupported("The image stores its pixels in a way that we cannot read") from error
        raise ImageError(
            f"The {name or 'image'} file is cut short or damaged ({str(error).strip()[:120]}). "
            "Use a complete copy."
        ) from error


def unsupported(cause: str) -> ImageError:
    return ImageError(f"{cause}. Save it as an 8-bit PNG or JPEG.", "unsupported_format", 415)


@cache
def _reader(name: str) -> _Reader:
    """Each plugin is imported when first needed: the HEIC one alone maps 25 MB."""
    module, _, reader = _READERS[name].rpartition(".")
    found: _Reader = getattr(import_module(module), reader)
    return found


def _check_size(size: tuple[int, int], max_pixels: int) -> None:
    width, height = size
    if width * height > max_pixels or max(size) > MAX_SIDE:
        raise ImageError(
            f"The image is {width}×{height}, and the limit is {max_pixels / 1e6:g} megapixels and "
            f"{MAX_SIDE:,} a side. Scale it down first.",
            "image_too_large",
            413,
        )


def _not_an_image(data: bytes) -> ImageError:
    accepted = f"Use one of {', '.join(_READERS)}."
    if not data:
        return ImageError(f"The image is empty (0 bytes). {accepted}", "empty_image")
    kinds = (kind for pattern, kind in _IMPOSTORS.items() if re.match(pattern, data[:512]))
    kind = next(kinds, "in no format that we read")
    return ImageError(
        f"Expected an image, but this is {kind}. {accepted}", "unsupported_format", 415
    )
