"""An encoder's ONNX graph: checked once, and run by one session for all the models that hold it."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from wxb import runtime
from wxb.arrays import Bytes, Floats
from wxb.errors import ModelError, check_resources

_shared: WeakValueDictionary[bytes, "Network"] = WeakValueDictionary()


class Network:
    """Takes `pixels` (1×H×W×C) and gives `features` (1×D), as docs/model-file.md specifies."""

    def __init__(self, graph: bytes, digest: bytes) -> None:
        from wxb import graphs  # It imports onnx.

        self.graph, self.digest = graph, digest
        model = graphs.parse(graph)
        self.inputs, self.outputs = graphs.signature(model)
        self.operations = graphs.multiplications(model)
        self._session: Any = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, graph: bytes) -> "Network":
        """Raises ValueError if the graph is not valid, or needs anything outside itself."""
        runtime.require("onnx", "onnxruntime")
        digest = hashlib.sha256(graph).digest()
        return _shared.get(digest) or _shared.setdefault(digest, cls(graph, digest))

    def __reduce__(self) -> tuple[Any, ...]:
        return Network.of, (self.graph,)

    def run(self, pixels: Bytes, outputs: Sequence[str]) -> list[Floats]:
        """One H×W×C image. In a batch, a quantised graph's results would depend on the others."""
        try:
            with self._lock:  # Started on first use, since the runtime must not cross a fork.
                self._session = self._session or runtime.session(self.graph)
            results = self._session.run(outputs, {"pixels": np.ascontiguousarray(pixels)[None]})
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            is_memory = "bad_alloc" in str(error) or "allocate memory" in str(error)
            check_resources(MemoryError() if is_memory else error)
            raise _failure(f"cannot be run ({str(error).strip()[:300]})") from error
        for name, result in zip(outputs, results, strict=True):
            if result.shape != self.outputs[name].shape:
                raise _failure(f"gave {name!r} as {result.shape}, not {self.outputs[name].shape}")
            if not np.isfinite(result).all():
                raise _failure(f"gave {name!r} that are not finite")
        return [result[0] for result in results]


def _failure(cause: str) -> ModelError:
    return ModelError(f"The encoder {cause}. Export it again, or use another.", status=500)
