"""Pretrained weights: from the user's folder, else downloaded once from the Hugging Face hub."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from wxb.arrays import Floats
from wxb.errors import DataError, WxbError
from wxb_trainer import downloads

Weights = dict[str, Floats]

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_SPREAD = 255 * np.array([0.229, 0.224, 0.225])
"""Both of our networks were trained on pixels that were normalised by these."""


@dataclass(frozen=True)
class Pinned:
    """One `model.safetensors` on the hub."""

    repository: str
    revision: str
    sha256: str

    @property
    def url(self) -> str:
        hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        return f"{hub.rstrip('/')}/{self.repository}/resolve/{self.revision}/model.safetensors"


def find_weights(kind: str, pinned: Pinned, folder: Path | None) -> Weights:
    file = _in_folder(folder, kind, pinned) if folder else _downloaded(kind, pinned)
    return safetensors.numpy.load_file(file)


def _in_folder(folder: Path, kind: str, pinned: Pinned) -> Path:
    """Known by its checksum, so any name and depth will do, as in the hub's own cache."""
    files = [folder] if folder.is_file() else sorted(folder.rglob("*.safetensors"))
    for file in sorted(files, key=lambda file: pinned.revision not in file.parts):
        if downloads.is_intact(file, pinned.sha256):
            return file
    found = f"{len(files)} with the wrong checksum" if files else "no .safetensors file"
    raise WxbError(
        f"{folder} does not hold the weights of {kind}: it has {found}. Save {pinned.url} there.",
        "missing_weights",
    )


def _downloaded(kind: str, pinned: Pinned) -> Path:
    file = downloads.cache_folder() / "weights" / f"{kind}.safetensors"
    if downloads.is_intact(file, pinned.sha256):
        return file
    try:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise DataError(f"HF_HUB_OFFLINE forbids downloading {pinned.url}.")
        downloads.download(pinned.url, file, pinned.sha256, remedy="")
    except (DataError, OSError) as error:
        raise WxbError(
            f"The weights of {kind} are not here yet. {error} Try again; or fetch the file "
            "elsewhere and name its folder with --weights; or train with no download, and less "
            "accuracy, by --features patches or --features pixels.",
            "missing_weights",
        ) from error
    return file
