"""Files that are downloaded once to the user's cache, and the data sets known by name."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from wxb.errors import DataError
from wxb.files import atomic_write
from wxb_trainer.progress import bar

_MOST_BYTES = 200_000_000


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
    import requests  # Slow to import, and most runs download nothing.
    import urllib3

    digest = hashlib.sha256()
    try:
        with requests.get(
            url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=(15, 60)
        ) as response:
            response.raise_for_status()
            total = response.raw.length_remaining
            with (
                atomic_write(file) as copy,
                bar(file.name, total, "B", unit_scale=True) as progress,
            ):
                # Raw, since some hosts call a .gz file an encoding, which requests would undo.
                while copy.tell() < _MOST_BYTES and (piece := response.raw.read(2**16)):
                    digest.update(piece)
                    progress.update(copy.write(piece))
                if digest.hexdigest() != checksum:
                    raise DataError(f"{url} gave a file with the wrong checksum.{remedy}")
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise DataError(f"Cannot download {url} ({error}).{remedy}") from error
