"""The names in a zip file, whose encoding is often not stated.

The specification then means code page 437, but macOS writes UTF-8, and Windows the local code page.
A reading is taken only if it makes the folders' names look like words, since they name the classes.
"""

import re
import unicodedata
import zipfile
import zlib
from contextlib import suppress

from wxb.errors import DataError

_UTF8_FLAG = 0x800
_UNICODE_PATH = re.compile(rb"up(..)\x01(....)", re.DOTALL)  # Info-ZIP's extra field, 0x7075.


def names_in(archive: zipfile.ZipFile, title: str) -> list[str]:
    names = [_stated(entry) for entry in archive.infolist()]
    raw = {
        n: e.filename.encode("cp437") for n, e in enumerate(archive.infolist()) if names[n] is None
    }
    encoding = _encoding_of(list(raw.values()), title)
    return [raw[n].decode(encoding) if name is None else name for n, name in enumerate(names)]


def _stated(entry: zipfile.ZipInfo) -> str | None:
    # From Python 3.12, zipfile applies the extra field itself, and the two names then differ.
    if (
        entry.flag_bits & _UTF8_FLAG
        or entry.filename.isascii()
        or entry.filename != entry.orig_filename
    ):
        return entry.filename
    field = _UNICODE_PATH.search(entry.extra)
    if field and int.from_bytes(field[2], "little") == zlib.crc32(entry.filename.encode("cp437")):
        return entry.extra[field.end() :][: int.from_bytes(field[1], "little") - 5].decode()
    return None


def _encoding_of(names: list[bytes], title: str) -> str:
    encoding, text = "cp437", b"\n".join(names).decode("cp437")
    with suppress(UnicodeDecodeError):
        encoding, text = "utf-8", b"\n".join(names).decode()
        # Two bytes of an East Asian encoding can pass as UTF-8, but both are then from 0xA1.
        if max(text, default="") >= "\u0800" or re.search(b"[\x80-\xa0]", b"".join(names)):
            return encoding
    folders = {name for line in text.split("\n") for name in re.split(r"[/\\]", line)[:-1]}
    for name in sorted(folders):
        words = re.findall(r"[A-Za-z\x80-\uffff]+", unicodedata.normalize("NFC", name))
        if not all(map(_is_utf8_word if encoding == "utf-8" else _is_cp437_word, words)):
            raise DataError(
                f"{title} does not state the encoding of its names, and {name!r} does not look "
                "like the right reading. Unpack it where it was made, or with unzip -O and its "
                "encoding (such as GBK), and give the folder."
            )
    return encoding


def _is_utf8_word(word: str) -> bool:
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in word}
    is_one_script = len(scripts) == 1 and scripts != {"LATIN"} and word.isalpha() and len(word) > 2
    return is_one_script or bool(re.search("[A-Za-z]", word))


def _is_cp437_word(word: str) -> bool:
    """With common accents, but not of them alone, and with capitals where they belong."""
    accents = [letter for letter in word.lower() if not letter.isascii()]
    is_cased = word.istitle() or word.islower() or word.isupper()
    return not accents or (
        is_cased
        and set(accents) <= set("áàâäåæçéèêëíîïñóôöúùûüß")
        and len(accents) <= 2 * len(word) / 3
    )
