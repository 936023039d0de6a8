"""The requests that are sent, and their right answers by the format's formula."""

import base64
import io
import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from wxb.arrays import Bytes
from wxb.locate import BUNDLED

MODEL = BUNDLED / "cifar10-softmax.npz"
_STORED = dict(np.load(MODEL))


@dataclass(frozen=True)
class Workload:
    path: str
    headers: dict[str, str]
    bodies: list[bytes]
    expected: NDArray[np.float64]
    """requests×images×classes probabilities."""
    labels: Sequence[str] = tuple(_STORED["labels"].tolist())

    def matches(self, answer: bytes) -> NDArray[np.bool_]:
        """Which of the requests `answer` is right for."""
        errors = abs(
            self.expected.reshape(len(self.bodies), -1) - _probabilities(answer, self.labels)
        )
        return np.asarray(errors.max(axis=1) < 1e-4)


def encoded(pixels: Bytes | Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def single(files: list[bytes], multipart: bool = False) -> Workload:
    expected = _expected(files)[:, None]
    if not multipart:
        return Workload("/predict", {"Content-Type": "application/octet-stream"}, files, expected)
    head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
    bodies = [head + file + b"\r\n--edge--\r\n" for file in files]
    return Workload(
        "/predict", {"Content-Type": "multipart/form-data; boundary=edge"}, bodies, expected
    )


def batch(files: list[bytes]) -> Workload:
    body = json.dumps({"images": [base64.b64encode(file).decode() for file in files]}).encode()
    return Workload("/predict/batch", {}, [body], _expected(files)[None])


def inference(files: list[bytes], form: str) -> Workload:
    """One Open Inference Protocol request: "files" or "binary" as raw bytes, or "json"."""
    pixels = np.array([Image.open(io.BytesIO(file)) for file in files])
    tensor: dict[str, Any] = {"name": "pixels", "datatype": "UINT8", "shape": pixels.shape}
    raw = pixels.tobytes()
    if form == "files":
        tensor = {"name": "image", "datatype": "BYTES", "shape": [len(files)]}
        raw = b"".join(struct.pack("<I", len(file)) + file for file in files)
    if form == "json":
        tensor["data"], raw = list(raw), b""
    else:
        tensor["parameters"] = {"binary_data_size": len(raw)}
    output = {"name": "probabilities", "parameters": {"binary_data": bool(raw)}}
    head = json.dumps({"id": "1", "inputs": [tensor], "outputs": [output]}, separators=(",", ":"))
    headers = (
        {"Inference-Header-Content-Length": str(len(head))}
        if raw
        else {"Content-Type": "application/json"}
    )
    path = "/v2/models/cifar10-softmax/infer"
    return Workload(path, headers, [head.encode() + raw], _expected(files)[None])


def photo(images: Bytes, zoom: int) -> bytes:
    """A 12-megapixel JPEG, as a mosaic of enlarged images. The less zoom, the more detail."""
    across, down = -(-125 // zoom), -(-94 // zoom)
    mosaic = np.vstack([np.hstack(list(row)) for row in np.split(images[: across * down], down)])
    return encoded(Image.fromarray(mosaic).resize((4000, 3000)), "JPEG", quality=90)


def _expected(files: list[bytes]) -> NDArray[np.float64]:
    x = [np.append(np.asarray(Image.open(io.BytesIO(f))) - _STORED["mean_image"], 1) for f in files]
    return np.asarray(softmax(np.array(x) @ _STORED["weights"].T, axis=1))


def _probabilities(answer: bytes, labels: Sequence[str]) -> Any:
    """From any of the servers' forms, flat and in the model's order."""
    head, end = json.JSONDecoder().raw_decode(answer.decode("latin-1"))
    if "outputs" in head:
        return head["outputs"][0].get("data") or np.frombuffer(answer[end:], "<f4")
    if "probabilities" in head:
        return head["probabilities"]
    by_label = [
        {c["label"]: c["probability"] for c in p["classes"]}
        for p in head.get("predictions", [head])
    ]
    return [each[label] for each in by_label for label in labels]
