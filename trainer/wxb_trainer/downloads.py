"""Files that are downloaded once to the user's cache, and the data sets known by name."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import platformdirs

from wxb.errors import DataError
from wxb_trainer.progress import bar

_MOST_BYTES = 200_000_000
_ATTEMPTS = 5


@dataclass(frozen=True)
class Download:
    base_url: str
    checksums: dict[str, str]
    """Each file's SHA-256."""
    class_names: tuple[str, ...] | None = None


KNOWN = {
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
        (
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
    ),
}


def cache_folder() -> Path:
    return Path(os.environ.get("WXB_CACHE") or platformdirs.user_cache_dir("wxb"))


def fetch(name: str) -> Path:
    """The data set's one file, or the folder of its several."""
    known, folder = KNOWN[name], cache_folder() / name
    remedy = f" Try again, or fetch it yourself into {folder}."
    for filename, checksum in known.checksums.items():
        if not is_intact(folder / filename, checksum):
            download(known.base_url + filename, folder / filename, checksum, remedy)
    return folder if len(known.checksums) > 1 else folder / filename


def is_intact(file: Path, checksum: str) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == checksum


def download(url: str, file: Path, checksum: str, remedy: str) -> None:
    """What has arrived waits in a hidden file, from which a later attempt or run goes on."""
    import requests  # Slow to import, and most runs download nothing.
    import urllib3

    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    with _alone_in(file.parent), _kept_unless_empty(partial) as arrived:
        if is_intact(file, checksum):  # Another run fetched it while we waited.
            return
        for attempt in range(1, _ATTEMPTS + 1):
            before = arrived.seek(0, os.SEEK_END)
            try:
                _fetch_rest(url, arrived, file.name)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                if arrived.tell() > before and attempt < _ATTEMPTS:
                    continue
                kept = f" The {arrived.tell():,} bytes so far are kept." * bool(arrived.tell())
                raise DataError(
                    f"Cannot download {url} ({_cause(error)}).{kept}{remedy}"
                ) from error
            arrived.flush()
            if is_intact(partial, checksum):
                partial.replace(file)
                return
            arrived.truncate(0)
            if not before:  # Otherwise it may have been the earlier bytes that were bad.
                break
        raise DataError(f"{url} gave a file with the wrong checksum.{remedy}")


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def _kept_unless_empty(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("ab") as file:
            yield file
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()


def _fetch_rest(url: str, arrived: BinaryIO, title: str) -> None:
    import requests

    start = arrived.tell()
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=(15, 60)) as response:
        if start and response.status_code == 416:  # There is no more.
            return
        response.raise_for_status()
        if response.status_code != 206:
            start = arrived.seek(arrived.truncate(0))
        left = response.raw.length_remaining
        with bar(title, left and start + left, "B", unit_scale=True, initial=start) as progress:
            # Raw, since some hosts call a .gz file an encoding, which requests would undo.
            while arrived.tell() < _MOST_BYTES and (piece := response.raw.read1(2**16)):
                progress.update(arrived.write(piece))


def _cause(error: BaseException) -> BaseException:
    """requests wraps the system's few words in several layers of its own."""
    inner = error.__cause__ or error.__context__
    return _cause(inner) if inner else error
