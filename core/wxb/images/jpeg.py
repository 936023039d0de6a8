"""JPEG files with no end marker: cut short, or whole with a maker's trailer in its place."""

import io
import re

from PIL.JpegImagePlugin import JpegImageFile

END = b"\xff\xd9"
_SCAN, _TABLES = 0xDA, (0xC4, 0xDB, 0xDD)
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # These three may stand inside a scan.


def with_end(data: bytes, channels: int) -> bytes:
    """The picture's own bytes, properly ended. Raises EOFError if some of them are missing.

    libjpeg takes whatever follows for picture, without a word. So the file is decoded with two
    different continuations, and is whole if they make no difference.
    """
    body, finished = _scans(data)
    body = body[: len(body.rstrip(b"\0")) + 1]  # An interrupted download can end in zeros.
    first, second = (_decoded(body + filler * 4096 + END) for filler in (b"\x00", b"\xa5"))
    if first != second or len(finished) < channels:
        raise EOFError("it ends before its picture does")
    return body + END


def is_read_in_one_pass(data: bytes, header_end: int, channels: int, progressive: bool) -> bool:
    """If not, libjpeg holds all of the picture's coefficients, however small we ask it to be."""
    return not progressive and data.startswith(bytes([0xFF, _SCAN]), header_end - 8 - 2 * channels)


def _scans(data: bytes) -> tuple[bytes, set[int]]:
    """Up to the first marker with no place among scans, and the channels that had their last."""
    position, started, finished = 2, False, set[int]()
    while marker := _MARKER.search(data, position):
        kind, start = marker[0][1], marker.end()
        if started and kind != _SCAN and kind not in _TABLES:
            return data[: marker.start()], finished
        position = start + max(2, int.from_bytes(data[start : start + 2]))
        if position >= len(data):
            return data[: marker.start()], set()
        started |= kind == _SCAN
        # A scan's header has its channels, and ends with its last frequency and its lowest bit.
        if kind == _SCAN and data[position - 2] == 63 and data[position - 1] % 16 == 0:
            finished.update(data[start + 3 : position - 3 : 2])
    return data, finished


def _decoded(data: bytes) -> bytes:
    image = JpegImageFile(io.BytesIO(data))
    if not image.info.get("progressive"):  # At an eighth of the size, later scans have no effect.
        image.draft(None, (1, 1))
    return image.tobytes()
