"""The model file: one `.npz`, specified in docs/model-file.md."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from wxb.errors import ModelError, check_resources
from wxb.features import numbers, stored_features
from wxb.files import atomic_write
from wxb.header import FORMAT_VERSION, Header
from wxb.model import Model
from wxb.npz import read_npz
from wxb.text import unicode_name
from wxb.verdicts import Subspace

MAX_BYTES = 2**30
_VERSION_DIGITS = 12


def write_model(model: Model, path: Path) -> Model:
    """Write the file atomically, and return the model as others will read it."""
    arrays = {
        "weights": model.weights,
        **model.features.arrays(),
        "labels": np.array(model.labels),
        "meta": np.array(msgspec.json.encode(model.meta).decode()),
        **model.fingerprint,
    }
    if model.subspace:
        arrays |= {f"subspace_{k}": np.asarray(v) for k, v in model.subspace._asdict().items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            # A ZipInfo has a fixed date, so the same model always has the same bytes and version.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
    written = _parse(buffer.getvalue(), path)
    with atomic_write(path) as file:
        file.write(buffer.getvalue())
    return written


def read_model(path: Path) -> Model:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a model.")
        # One read: the version is the hash of the very bytes that gave the weights.
        return _parse(path.read_bytes(), path)
    except OSError as error:
        check_resources(error)
        raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error


def version_of(path: Path) -> str:
    """The version that `read_model` would give, without holding the file in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_VERSION_DIGITS]


def name_of(path: Path) -> str:
    return unicode_name(path.stem)


def _parse(data: bytes, path: Path) -> Model:
    try:
        arrays = read_npz(io.BytesIO(data), min(MAX_BYTES, 2**26 + 20 * len(data)), ValueError)
        header, record = _meta(arrays, path)
        features = stored_features(header.features, header.preprocessing.shape, arrays)
        labels = _labels(arrays["labels"])
        weights = numbers(arrays, "weights", (len(labels), features.size + 1))
        subspace = _subspace(arrays, features.size) if header.decision else None
        fingerprint = {key: arrays[key] for key in arrays if key.startswith("fingerprint")}
    except (KeyError, ValueError, RecursionError, SystemError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        message = f"{path} is not a usable model: {cause}. Copy it again, or retrain it."
        raise ModelError(message) from error
    version = hashlib.sha256(data).hexdigest()[:_VERSION_DIGITS]
    return Model(
        weights, features, labels, header, record, name_of(path), version, subspace, fingerprint
    )


def _meta(arrays: Mapping[str, NDArray[Any]], path: Path) -> tuple[Header, dict[str, Any]]:
    """The header, and all else that `meta` holds."""
    meta = msgspec.json.decode(str(arrays["meta"]), type=dict[str, Any])
    version = meta["format_version"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this wxb reads up to {FORMAT_VERSION}. "
            "Upgrade wxb."
        )
    if version == 1:  # Its rule was optional, and its shape stood only in the mean image.
        rule = msgspec.convert(meta.get("preprocessing", {}), dict[str, Any])
        meta["preprocessing"] = {"shape": arrays["mean_image"].shape, **rule}
    try:
        header = msgspec.convert(meta, Header)
    except msgspec.ValidationError as error:
        raise ModelError(
            f"{path} has a header that this wxb cannot follow: {error}. Upgrade wxb, or retrain."
        ) from error
    return header, {key: meta[key] for key in meta if key not in Header.__struct_fields__}


def _subspace(arrays: Mapping[str, NDArray[Any]], size: int) -> Subspace:
    step = arrays["subspace_step"]
    if step.shape or step.dtype.kind not in "iu" or not 1 <= step <= size:
        raise ValueError(f"'subspace_step' must be a whole number from 1 to {size}")
    scale = numbers(arrays, "subspace_scale", (-(-size // int(step)),))
    return Subspace(int(step), scale, numbers(arrays, "subspace_basis", (None, len(scale))))


def _labels(array: NDArray[Any]) -> tuple[str, ...]:
    if array.dtype.kind != "U" or array.ndim != 1 or not 2 <= len(set(array)) == len(array):
        raise ValueError("'labels' must be two or more different strings")
    return tuple(label.encode().decode() for label in array.tolist())  # Refuses lone surrogates.
