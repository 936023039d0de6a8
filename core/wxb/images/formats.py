"""Which files are images: a fixed list, recognised by content, and checked from the header."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import numpy as np
from PIL import Image

from wxb.errors import ImageError, WxbError, check_resources
from wxb.images import jpeg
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
_UNSUPPORTED = re.compile("(?i)unsupported|not supported|cannot handle|unknown (pixel|raw) mode")
_MOST_BYTES_A_PIXEL = 16

# Damaged metadata does not hide a picture from a viewer, and should not fill our logs either.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def format_of(data: bytes) -> str | None:
    """The name of the listed format that `data` starts like."""
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None


def open_file(data: bytes, max_pixels: int, draft_side: int = 1) -> Image.Image:
    """Parse the header and nothing more. A JPEG will be reduced, but not below `draft_side`."""
    return _open(data, max_pixels, draft_side)[0]


def open_whole(data: bytes, max_pixels: int, draft_side: int = 1) -> Image.Image:
    """The same, for decoding: libjpeg would not notice by itself that a file is cut short."""
    image, header_end = _open(data, max_pixels, draft_side)
    if image.format != "JPEG" or data.rfind(jpeg.END) >= header_end:
        return image
    with clear_errors("JPEG", image.size):
        return _reader("JPEG")(io.BytesIO(jpeg.with_end(data, len(image.getbands()))))


@contextmanager
def clear_errors(name: str | None, size: tuple[int, int]) -> Iterator[None]:
    """Turn whatever a decoder raises into an error of our own, with its true cause."""
    try:
        yield
    except WxbError:
        raise
    except Image.DecompressionBombError as error:
        message = "The image is too large to decode. Scale it down first."
        raise ImageError(message, "image_too_large", 413) from error
    except Exception as error:
        check_resources(error)
        try:  # Several decoders report a lack of memory as damage. This reserves, and uses none.
            np.empty(2**24 + size[0] * size[1] * _MOST_BYTES_A_PIXEL, np.uint8)
        except MemoryError as lack:
            check_resources(lack)
        cause = str(error).strip()[:120]
        if isinstance(error, ImportError) or _UNSUPPORTED.search(cause):
            raise unsupported(
                f"This kind of {name or 'image'} is not supported ({cause})"
            ) from error
        raise ImageError(
            f"The {name or 'image'} file is cut short or damaged ({cause}). Use a complete copy."
        ) from error


def unsupported(cause: str) -> ImageError:
    return ImageError(f"{cause}. Save it as an 8-bit PNG or JPEG.", "unsupported_format", 415)


def _open(data: bytes, max_pixels: int, draft_side: int) -> tuple[Image.Image, int]:
    name = format_of(data)
    if name is None:
        raise _not_an_image(data)
    declared = _declared_size(name, data)
    _check_size(declared, max_pixels)
    with clear_errors(name, declared):
        image = _reader(name)(file := io.BytesIO(data))
    header_end, allowance = file.tell() if name == "JPEG" else 0, 1
    if name == "JPEG" and min(image.size) >= 2 * draft_side:  # It is decoded at a quarter or less.
        layout = len(image.getbands()), "progressive" in image.info
        allowance = 4 if jpeg.is_read_in_one_pass(data, header_end, *layout) else 2
    _check_size(image.size, allowance * max_pixels)
    return image, header_end


def _declared_size(name: str, data: bytes) -> tuple[int, int]:
    """For the formats whose readers allocate the picture as they open it."""
    if name == "PNG" and data[12:16] == b"IHDR":
        return int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
    if name == "WebP" and data[12:16] == b"VP8X":
        return 1 + int.from_bytes(data[24:27], "little"), 1 + int.from_bytes(data[27:30], "little")
    if name == "WebP" and data[12:16] == b"VP8L":
        bits = int.from_bytes(data[21:25], "little")
        return 1 + bits % 2**14, 1 + (bits >> 14) % 2**14
    if name == "WebP":
        bits = int.from_bytes(data[26:30], "little")
        return bits % 2**14, (bits >> 16) % 2**14
    return 0, 0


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
