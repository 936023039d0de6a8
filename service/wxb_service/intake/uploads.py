"""The forms in which images arrive: a raw body, multipart files, or base64 in JSON."""

import binascii
import re
from typing import NamedTuple

import msgspec
from multipart import (
    MultipartError,
    MultipartSegment,
    ParserLimitReached,
    PushMultipartParser,
    parse_options_header,
)
from werkzeug.http import parse_options_header as parse_disposition

from wxb.errors import ImageError, WxbError
from wxb.images.formats import format_of
from wxb.limits import Limits
from wxb_service.messages import Images
from wxb_service.settings import MIB

_JSON_START = re.compile(rb"(\xef\xbb\xbf)?(?=\s*[{\[])(?!\{\\rtf)")
_TEXT_FIELDS = 100
_ONE = 'Send the file as the body, as a multipart file, or as JSON {"image": "<base64>"}.'
_MANY = 'Send multipart files, or JSON {"images": ["<base64>", ...]}.'


class Upload(NamedTuple):
    data: bytes | ImageError
    filename: str | None = None


def one_image(body: bytes, content_type: str, limits: Limits) -> bytes | ImageError:
    if format_of(body):
        return body
    uploads = _uploads(body, content_type, limits, _ONE)
    if len(uploads) > 1:
        message = f"Got {len(uploads)} images, and this route takes one. Use /predict/batch."
        raise WxbError(message, "too_many_images")
    return uploads[0].data


def many_images(body: bytes, content_type: str, limits: Limits) -> list[Upload]:
    return [Upload(body)] if format_of(body) else _uploads(body, content_type, limits, _MANY)


def check_count(count: int, limits: Limits) -> None:
    if count > limits.request_images:
        message = f"Got more than {limits.request_images:,} images. Send them in smaller batches."
        raise WxbError(message, "too_many_images", 413)


def from_base64(text: str) -> bytes | ImageError:
    """Base64 of either alphabet, perhaps in a data: URL, with line breaks or without padding."""
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        payload = text.partition(",")[2] if text.lstrip().startswith("data:") else text
    tidy = payload.encode().translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(tidy + b"=" * (-len(tidy) % 4), strict_mode=True)
    except ValueError:
        return ImageError(
            f"{text[:40]!r} is not base64. Send the file's bytes in base64; the service opens "
            "no paths or URLs.",
            "invalid_base64",
        )


def _uploads(body: bytes, content_type: str, limits: Limits, remedy: str) -> list[Upload]:
    """Only multipart is told by its declared type: curl calls everything else a form."""
    if not body:
        raise WxbError(f"The request's body is empty. {remedy}", "empty_image")
    if content_type[:10].lower() == "multipart/":
        uploads = _from_multipart(body, content_type, limits)
    elif start := _JSON_START.match(body):
        uploads = _from_json(body[start.end() :], limits, remedy)
    elif body.startswith((b"image=", b"file=", b"--")) or remedy is _MANY:
        uploads = []
    else:
        return [Upload(body)]  # The decoder will say what it is instead.
    if not uploads:
        hint = "With curl, mind the @: -F image=@photo.png or --data-binary @photo.png."
        raise WxbError(f"The request has no image. {remedy} {hint}", "no_image")
    return uploads


def _from_json(body: bytes, limits: Limits, remedy: str) -> list[Upload]:
    if len(body) > MIB:  # Counted before it becomes objects. A data: URL has a comma of its own.
        check_count(body.count(b",") // 2 - _TEXT_FIELDS, limits)
    try:
        fields = msgspec.json.decode(body, type=Images)
    except (ValueError, RecursionError) as error:
        raise WxbError(
            f"The JSON is not as expected ({error}). {remedy}", "invalid_json"
        ) from error
    texts = fields.images or []
    if fields.image is not None:
        texts.insert(0, fields.image)
    check_count(len(texts), limits)
    return [Upload(from_base64(text)) for text in texts]


def _from_multipart(body: bytes, content_type: str, limits: Limits) -> list[Upload]:
    parts: list[tuple[MultipartSegment, list[bytes]]] = []
    try:
        with PushMultipartParser(
            parse_options_header(content_type)[1].get("boundary", ""),
            max_segment_count=2 * limits.request_images + _TEXT_FIELDS,
            header_charset="latin-1",  # It cannot fail; names are decoded below.
        ) as parser:
            for event in parser.parse(body):
                if isinstance(event, MultipartSegment):
                    parts.append((event, []))
                elif event:
                    parts[-1][1].append(event)
    except ParserLimitReached as error:
        check_count(len(parts), limits)
        raise _malformed(error) from error
    except MultipartError as error:
        raise _malformed(error) from error
    whole = [(part, b"".join(pieces)) for part, pieces in parts]
    # A part with no file name is a text field, unless it or another in its field shows otherwise.
    fields = {part.name for part, data in whole if _is_file(part, data)}
    uploads = [
        Upload(data, _filename(part))
        for part, data in whole
        if part.name in fields and (data or part.filename != "")  # A browser's unused file input.
    ]
    check_count(len(uploads), limits)
    return uploads


def _is_file(part: MultipartSegment, data: bytes) -> bool:
    declared = (part.content_type or "").startswith(("image/", "application/octet-stream"))
    return bool(_filename(part) or declared or format_of(data))


def _filename(part: MultipartSegment) -> str | None:
    disposition = part.header("Content-Disposition", "")
    if "filename*" in disposition.lower():  # RFC 8187's form, which .NET and older clients send.
        return parse_disposition(disposition)[1].get("filename") or None
    name: str = part.filename or ""
    return name.encode("latin-1", "replace").decode(errors="replace") or None


def _malformed(error: Exception) -> WxbError:
    message = f"The multipart body is malformed ({error}). Let your HTTP library write it."
    return WxbError(message, "invalid_multipart")
