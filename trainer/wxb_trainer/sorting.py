"""Copying classified images into a folder for each label. No file is ever moved or replaced."""

import filecmp
import hashlib
import re
import shutil
from itertools import count
from pathlib import Path

from wxb.results import Prediction

NOT_SURE = "_not-sure"

_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[. ]|[. ]\Z|^_(?=not-sure\Z)', re.IGNORECASE)
_LONGEST = 200  # Bytes. File systems allow 255.


def copy_into(folder: Path, file: Path, prediction: Prediction) -> None:
    """A name that is taken gets a number, unless it is taken by this very image."""
    is_sure = prediction.verdict in ("sure", None)
    home = folder / (folder_name(prediction.label) if is_sure else NOT_SURE)
    home.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        target = home / (file.name if number == 1 else f"{file.stem[:60]} ({number}){file.suffix}")
        try:
            copy = target.open("xb")
        except FileExistsError:
            if target.is_file() and filecmp.cmp(file, target, shallow=False):
                return
            continue
        try:
            with copy, file.open("rb") as original:
                shutil.copyfileobj(original, copy)
        except BaseException:
            target.unlink()
            raise
        return


def folder_name(label: str) -> str:
    """One harmless path component, which differs for every label: AC/DC becomes AC%2FDC."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label) or "%"
    if len(name.encode()) <= _LONGEST:
        return name
    start = name.encode()[:_LONGEST].decode(errors="ignore")
    return f"{start}%{hashlib.sha256(label.encode()).hexdigest()[:12]}"
