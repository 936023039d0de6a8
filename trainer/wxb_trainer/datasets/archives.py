"""Unpacking a zip or a tar. Only plain files are made, and only inside the given folder."""

import io
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from wxb.errors import DataError, check_resources
from wxb_trainer.datasets.parts import unpack_limit
from wxb_trainer.datasets.zipnames import names_in
from wxb_trainer.progress import bar

Members = Iterator[tuple[str, int, IO[bytes] | None]]
"""Each member's name, size and content; a folder has none."""


def unpack(archive: Path, target: Path) -> None:
    room = unpack_limit(archive)
    made: set[Path] = set()
    with archive.open("rb") as file:
        members = _zip_members(archive) if file.read(2) == b"PK" else _tar_members(archive)
    try:
        with bar("Unpacking", unit="files") as progress:
            for name, size, stream in members:
                pieces = name.replace("\\", "/").split("/")  # PowerShell writes backslashes.
                if ".." in pieces:
                    raise DataError(f"{archive.name} holds {name!r}, a path that leads outside it.")
                if (room := room - size) < 0:
                    raise DataError(
                        f"{archive.name} unpacks to over {unpack_limit(archive):,} bytes, too much "
                        "for its size. If you trust it, unpack it and give the folder."
                    )
                path = target.joinpath(*pieces)
                if (folder := path.parent if stream else path) not in made:
                    folder.mkdir(parents=True, exist_ok=True)
                    made.add(folder)
                if stream:
                    with path.open("wb") as copy:
                        shutil.copyfileobj(stream, copy)
                progress.update()
    except DataError:
        raise
    except Exception as error:  # Each compression format has errors of its own.
        check_resources(error)
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DataError(
            f"{archive.name} is cut short, damaged, or not a data set ({cause}). "
            "Give a folder, or a complete zip, tar, CSV or .npz file."
        ) from error


def _zip_members(archive: Path) -> Members:
    with zipfile.ZipFile(archive) as opened:
        for entry, name in zip(opened.infolist(), names_in(opened, archive.name), strict=True):
            if name.endswith(("/", "\\")):
                yield name, 0, None
            elif stat.S_ISLNK(entry.external_attr >> 16):
                raise _bad_link(archive, name)
            else:
                with opened.open(entry) as stream:
                    yield name, entry.file_size, stream


def _tar_members(archive: Path) -> Members:
    with tarfile.open(archive) as opened:
        for entry in opened:
            if entry.issym() or entry.islnk():
                stream = None
                with suppress(KeyError, RecursionError):
                    stream = opened.extractfile(entry)
                if not stream:
                    raise _bad_link(archive, entry.name)
                size = stream.seek(0, io.SEEK_END)
                stream.seek(0)
                yield entry.name, size, stream
            elif entry.isfile() or entry.isdir():
                yield entry.name, entry.size, opened.extractfile(entry)
        # tarfile takes a damaged header for the end, and stops short of the checksum.
        rest = opened.fileobj
        rest.seek(opened.offset)
        ending = rest.read(2**20)
        if not ending or ending.strip(b"\0"):
            raise EOFError("it has no proper end")


def _bad_link(archive: Path, name: str) -> DataError:
    return DataError(
        f"{name!r} in {archive.name} is a link that we cannot follow. Pack the files themselves, "
        "as tar -h does."
    )
