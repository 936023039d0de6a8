"""A short cut for plain 8-bit files that already have the model's size and channels.

For a 32×32 file, Pillow spends most of its time parsing the header in Python. These decoders take
only files with nothing in them to interpret (no orientation, transparency or palette), and answer
None at the first oddity. The full path then decides, so pixels and errors are the same either way.
"""

import struct
import zlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, cast

from wxb.arrays import Bytes, Shape

# Each is installed only where it has a wheel. Elsewhere, Pillow reads these files too.
deflate: Any = import_module("deflate") if find_spec("deflate") else None
pyspng: Any = import_module("pyspng") if find_spec("pyspng") else None
simplejpeg: Any = import_module("simplejpeg") if find_spec("simplejpeg") else None

Decoder = Callable[[bytes, Shape], Bytes | None]

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_PNG_CHUNK = struct.Struct(">I4s")
_JFIF = b"\xff\xd8\xff\xe0\0\x10JFIF\0"
_FRAME, _HUFFMAN, _SCAN, _QUANTISATION = 0xC0, 0xC4, 0xDA, 0xDB


class _Png(NamedTuple):
    """What all plain PNG files of one shape have in common."""

    start: bytes
    """The signature and the header."""
    size: int
    """Of the filtered rows."""
    before_rows: bytes
    """All that precedes the rows, if they are stored without compression."""


def decoder(data: bytes, shape: Shape, max_pixels: int) -> Decoder | None:
    if shape[0] * shape[1] > max_pixels:
        return None
    if deflate and pyspng and (png := _plain_png(shape)) and data.startswith(png.start):
        one_chunk = data[33:41] == _PNG_CHUNK.pack(max(0, len(data) - 57), b"IDAT")
        return _png if one_chunk and data.endswith(_PNG_END) else None
    if simplejpeg and data.startswith(_JFIF) and _is_plain_jpeg(data, shape):
        return _jpeg
    return None


@cache
def _plain_png(shape: Shape) -> _Png | None:
    height, width, channels = shape
    if (size := height * (1 + width * channels)) > 0xFFFF:  # The most for one stored block.
        return None
    header = struct.pack(">4sIIBBxxx", b"IHDR", width, height, 8, 2 if channels == 3 else 0)
    start = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))
    block = struct.pack("<3sHH", b"x\1\1", size, 0xFFFF - size)
    return _Png(start, size, start + _PNG_CHUNK.pack(size + 11, b"IDAT") + block)


def _png(data: bytes, shape: Shape) -> Bytes | None:
    """libspng undoes PNG's row filters twice as fast as Pillow, but pyspng skips the checksums.

    So libdeflate inflates the rows and checks them, and libspng gets them as one stored block.
    """
    _, size, before_rows = cast(_Png, _plain_png(shape))
    try:
        if len(rows := deflate.zlib_decompress(data[41:-16], size)) != size:
            return None
        stored = b"".join([before_rows, rows, data[-20:]])
        pixels: Bytes = pyspng.load(stored, "RGB" if shape[2] == 3 else "L")
    except (deflate.DeflateError, RuntimeError):
        return None
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def _is_plain_jpeg(data: bytes, shape: Shape) -> bool:
    """Whether only tables and a baseline frame of this shape stand between JFIF and the scan."""
    frame, position, found = _jpeg_frame(shape), 20, False
    for _ in range(10):
        if position + 4 > len(data) or data[position] != 0xFF:
            break
        marker, length = data[position + 1], data[position + 2] << 8 | data[position + 3]
        if marker == _SCAN:
            return found
        if marker == _FRAME and data.startswith(frame, position + 4):
            found = True
        elif marker != _HUFFMAN and (marker != _QUANTISATION or length not in (67, 132)):
            break
        position += 2 + length
    return False


@cache
def _jpeg_frame(shape: Shape) -> bytes:
    return struct.pack(">BHHB", 8, *shape)


def _jpeg(data: bytes, shape: Shape) -> Bytes | None:
    """libjpeg-turbo, as in Pillow, but strict: any warning sends the file down the full path."""
    try:
        pixels: Bytes = simplejpeg.decode_jpeg(data, "RGB" if shape[2] == 3 else "GRAY")
    except ValueError:
        return None
    return pixels
