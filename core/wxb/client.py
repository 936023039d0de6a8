"""A client for a running `wxb serve`."""

import time
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self, TypeVar
from urllib.parse import quote, urljoin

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
_FIRST_BATCH, _BATCH_SECONDS = 16, 2
_MOST_REDIRECTS = 3


class ServiceError(WxbError):
    """The service's own `code` and `status`, or `unreachable`, `redirected` or `bad_answer`."""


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
        """One result for each image, in order. A bad image is a `Failure` and stops nothing.

        If the service refuses the very first request, that is raised. After that, results are never
        thrown away: the images of a refused request get failures.
        """
        check_several(images)
        path, files = self._path(model, "predict/batch"), map(_file_or_failure, images)
        results: list[Prediction | Failure] = []
        size, fatal, was_answered = min(batch_size, _FIRST_BATCH), None, False
        while batch := _take(files, size):
            sent, start = [item for item in batch if isinstance(item, bytes)], time.monotonic()
            answers: list[Prediction | Failure] = []
            try:
                if sent and not fatal:
                    self._send(sent, path, top_k, answers)
            except ServiceError as error:
                if not (was_answered or answers):
                    raise
                refusal = Failure(error=str(error), code=error.code)
                fatal = None if error.code == "overloaded" else refusal
            was_answered |= bool(answers)
            if len(answers) < len(sent):
                answers += [copy(fatal or refusal) for _ in sent[len(answers) :]]
            ordered = iter(answers)
            results += [next(ordered) if isinstance(item, bytes) else item for item in batch]
            # Only the service knows how dear an image is, so each request sizes the next.
            rate = len(batch) / (time.monotonic() - start + 1e-6)
            size = max(1, min(batch_size, int(rate * min(_BATCH_SECONDS, self.timeout / 4))))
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

    def _send(
        self, files: list[bytes], path: str, top_k: int | None, results: list[Prediction | Failure]
    ) -> None:
        """Adds to `results` as it goes, so that they outlast an error."""
        body = msgspec.json.encode({"images": files})  # msgspec writes bytes as base64.
        try:
            answer = self._call(dict[str, Any], path, body, top_k=top_k)
        except ServiceError as error:
            if error.status != 413:
                raise
            if half := len(files) // 2:  # Only the service, or its proxy, knows its limits.
                self._send(files[:half], path, top_k, results)
                self._send(files[half:], path, top_k, results)
                return
            try:  # Without base64 it is a quarter smaller.
                results.append(
                    self._call(Prediction, path.removesuffix("/batch"), files[0], top_k=top_k)
                )
            except ServiceError as alone:
                results.append(Failure(error=str(alone), code=alone.code))
            return
        source = {"model": answer.get("model"), "version": answer.get("version")}
        results += [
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
                allow_redirects=body is None,
                **self._transport,
            )
            # Only these two keep a POST. After the others, requests would go on with a GET.
            for _ in range(_MOST_REDIRECTS):
                if response.status_code in (307, 308) and response.next:
                    response = self._session.send(
                        response.next,
                        timeout=self.timeout,
                        allow_redirects=False,
                        **self._transport,
                    )
        except requests.RequestException as error:
            message = f"No answer from {self.url}. Is wxb serving there? ({error})"
            raise ServiceError(message, "unreachable", 503) from error
        try:
            if response.status_code == 200:
                return msgspec.json.decode(response.content, type=kind)
            failure = msgspec.json.decode(response.content, type=Failure)
        except msgspec.DecodeError as error:
            raise _not_from_wxb(self.url, response) from error
        raise ServiceError(failure.error, failure.code, response.status_code)


def _not_from_wxb(url: str, response: requests.Response) -> ServiceError:
    status = response.status_code
    if response.is_redirect:
        target = urljoin(response.url, response.headers["Location"])
        message = (
            f"{response.url} redirects to {target}, which would lose the image. Use that address."
        )
        return ServiceError(message, "redirected", status)
    if status == 413:
        message = (
            f"A proxy in front of {url} refused the request as too large. Raise its limit "
            "(client_max_body_size in nginx), or send a smaller image."
        )
        return ServiceError(message, "request_too_large", status)
    return ServiceError(
        f"{url} is not answering as wxb: {status} {response.text[:80]!r}", "bad_answer", status
    )


def _parsed(value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ServiceError(f"Unexpected answer: {error}.", "bad_answer", 502) from error


def _file_or_failure(image: ImageLike) -> bytes | Failure:
    try:
        return _encoded(image)
    except ImageError as error:
        return Failure(error=str(error), code=error.code)


def _take(files: Iterator[bytes | Failure], most: int) -> list[bytes | Failure]:
    batch, size = [], 0
    for item in files:
        batch.append(item)
        size += len(item) if isinstance(item, bytes) else 0
        if len(batch) >= most or size >= _BATCH_BYTES:
            break
    return batch


def _encoded(image: ImageLike) -> bytes:
    """A file goes as it is. Pixels go losslessly, so the scores are those of a local model."""
    if isinstance(image, np.ndarray):
        image = from_array(image)
    return as_file(image) if isinstance(image, Image.Image) else read_bytes(image)
