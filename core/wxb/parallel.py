"""Spreading numpy's work over the CPUs.

BLAS splits the trainer's tall, thin products badly, so it gets one thread and we split by rows.
The pieces depend on the data alone and are combined in order: any CPU count gives the same sums.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numpy as np

from wxb.arrays import Floats
from wxb.machine import granted_cpus

T = TypeVar("T")
R = TypeVar("R")


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def each(function: Callable[[T], R], items: Sequence[T], threads: int | None = None) -> Iterator[R]:
    """`map` on threads, in order, holding only a few results at a time. By default, one a CPU."""
    if len(items) == 1:
        yield function(items[0])
        return
    pool, ahead = _pool(threads or _threads()), threads or 2 * _threads()
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def beside(work: Callable[[], R]) -> Callable[[], R]:
    """Start `work` on a thread of its own. The result waits for it to finish."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="wxb")
    future = pool.submit(copy_context().run, work)
    pool.shutdown(wait=False)
    return future.result


def matmul(left: Floats, right: Floats) -> Floats:
    """`left @ right`, by pieces of `left`'s rows."""
    pieces = slices(len(left), max(128, -(-len(left) // 4)))
    return np.concatenate(list(each(lambda rows: left[rows] @ right, pieces)))


_threads = cache(granted_cpus)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    # glibc hands freed blocks back to the system, to fault them in again for the next piece, until
    # it has seen a larger block freed (M_MMAP_THRESHOLD in mallopt(3)). So it is shown one.
    np.empty(2**23, np.uint8)
    return ThreadPoolExecutor(threads, thread_name_prefix="wxb")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the threads.
