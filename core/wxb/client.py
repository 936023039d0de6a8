"""A client for a running `wxb serve`."""

from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar
from urllib.parse import quote

import msgspec
import numpy as np
import requests
from PIL import Image
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from wxb.errors import ImageError, WxbError
from wxb.images import ImageLike, as_file, check_several, from_array, read_bytes
from wxb.results import Explanation, Failure, ModelInfo, Prediction

T = TypeVar("T")

_BATCH_BYTES = 4 * 2**20


class ServiceError(WxbError):
    """The service's own `code` and `status`; `unreachable` or `bad_answer` if it gave none."""


class Client:
    """Keeps its connection alive between calls. Use one for each thread.

    The service has no state, so a request is safe to repeat: it is retried after a lost
    connection, a time-out, 429, 502, 503 or 504, and waits as long as `Retry-After` asks.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        model: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 30.0,
        retries: int = 3,
    ) -> None:
        self.url, self.model, self.timeout = url.rstrip("/"), model, timeout
        retry = Retry(
            retries,
            allowed_methods=None,
            status_forcelist=[429, 502, 503, 504],
            backoff_factor=0.2,
            raise_on_status=False,
        )
        self._session = requests.Session()
        self._session.mount(self.url, HTTPAdapter(max_retries=retry))
        # requests would scan the environment for proxies on every call, which outlasts the call.
        self._transport = self._session.merge_environment_settings(self.url, {}, None, None, None)
        self._session.trust_env = False
        if api_key:
            self._session.headers["Authorization"] = f"Bearer {api_key}".encode()

    def predict(
        self, image: ImageLike, top_k: int | None = None, *, model: str | None = None
    ) -> Prediction:
        """Classify one image: a path, a file's bytes, a PIL image or a uint8 array."""
        return self._call(Prediction, self._path(model, "predict"), _encoded(image), top_k=top_k)

    def predict_batch(
        self,
        images: Iterable[ImageLike],
        top_k: int | None = None,
        *,
        model: str | None = None,
        batch_size: int = 256,
    ) -> list[Prediction | Failure]:
        """One result for each image, in order. A bad image is a `Failure` and stops nothing."""
        check_several(images)
        path = self._path(model, "predict/batch")
        results: list[Prediction | Failure] = []
        for batch in _batches(images, batch_size):
            answers = iter(
                self._send([item for item in batch if isinstance(item, bytes)], path, top_k)
            )
            results += [next(answers) if isinstance(item, bytes) else item for item in batch]
        return results

    def explain(
        self, image: ImageLike, label: str | None = None, *, model: str | None = None
    ) -> Explanation:
        return self._call(Explanation, self._path(model, "explain"), _encoded(image), label=label)

    def models(self) -> list[ModelInfo]:
        return _parsed(self._call(dict[str, Any], "/models").get("models"), list[ModelInfo])

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _path(self, model: str | None, action: str) -> str:
        name = model or self.model
        return f"/models/{quote(name, safe='')}/{action}" if name else f"/{action}"

    def _send(self, files: list[bytes], path: str, top_k: int | None) -> list[Prediction | Failure]:
        if not files:
            return []
        body = msgspec.json.encode({"images": files})  # msgspec writes bytes as base64.
        try:
            answer = self._call(dict[str, Any], path, body, top_k=top_k)
        except ServiceError as error:
            if error.status != 413:
                raise
            if len(files) == 1:  # Without base64 it is a quarter smaller.
                try:
                    return [
                        self._call(Prediction, path.removesuffix("/batch"), files[0], top_k=top_k)
                    ]
                except ServiceError as alone:
                    return [Failure(error=str(alone), code=alone.code)]
            half = len(files) // 2  # Only the service knows its limits.
            return self._send(files[:half], path, top_k) + self._send(files[half:], path, top_k)
        source = {"model": answer.get("model"), "version": answer.get("version")}
        return [
            _parsed(item, Failure) if "error" in item else _parsed(source | item, Prediction)
            for item in _parsed(answer.get("predictions"), list[dict[str, Any]])
        ]

    def _call(self, kind: type[T], path: str, body: bytes | None = None, **query: Any) -> T:
        try:
            response = self._session.request(
                "GET" if body is None else "POST",
                self.url + path,
                params=query,
                data=body,
                timeout=self.timeout,
                **self._transport,
            )
        except requests.RequestException as error:
            message = f"No answer from {self.url}. Is wxb serving there? ({error})"
            raise ServiceError(message, "unreachable", 503) from error
        try:
            if response.ok:
                return msgspec.json.decode(response.content, type=kind)
            failure = msgspec.json.decode(response.content, type=Failure)
        except msgspec.DecodeError as error:
            message = (
                f"{self.url} is not answering as wxb: {response.status_code} {response.text[:80]!r}"
            )
            raise ServiceError(message, "bad_answer", response.status_code) from error
        raise ServiceError(failure.error, failure.code, response.status_code)


def _parsed(value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ServiceError(f"Unexpected answer: {error}.", "bad_answer", 502) from error


def _batches(images: Iterable[ImageLike], size: int) -> Iterator[list[bytes | Failure]]:
    batch: list[bytes | Failure] = []
    weight = 0
    for image in images:
        try:
            batch.append(data := _encoded(image))
            weight += len(data)
        except ImageError as error:
            batch.append(Failure(error=str(error), code=error.code))
        if len(batch) >= size or weight >= _BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    yield batch


def _encoded(image: ImageLike) -> bytes:
    """A file goes as it is. Pixels go losslessly, so the scores are those of a local model."""
    if isinstance(image, np.ndarray):
        image = from_array(image)
    return as_file(image) if isinstance(image, Image.Image) else read_bytes(image)
