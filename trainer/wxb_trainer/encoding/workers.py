"""Who encodes the images: this machine's threads or, inside `on_cluster`, a Dask cluster's."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, Protocol

from wxb.errors import WxbError
from wxb_trainer.datasets.parts import Sources

Work = Callable[[Any, Sources], Any]
"""A function of an encoding and some sources."""
Run = Callable[[Work, Sources], Any]
"""Has it done, and waits for the result. Any thread may call it."""


class Workers(Protocol):
    @property
    def in_flight(self) -> int | None:
        """How many pieces to keep under way. None leaves that to the local pool."""

    def given(self, encoding: Any) -> AbstractContextManager[Run]: ...


class _Here:
    in_flight = None

    @contextmanager
    def given(self, encoding: Any) -> Iterator[Run]:
        yield lambda work, sources: work(encoding, sources)


_current: ContextVar[Workers] = ContextVar("workers", default=_Here())  # noqa: B039 (it has no state)
current = _current.get


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        message = "--cluster needs Dask. In wxb's folder: pip install '.[cluster]'."
        raise WxbError(message, "missing_dependency")

    from wxb_trainer.encoding.cluster import Cluster

    with Cluster(address) as cluster:
        token = _current.set(cluster)
        try:
            yield
        finally:
            _current.reset(token)
