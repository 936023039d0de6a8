"""The memory that a worker's connections may hold: for uploads, and as much again for answers."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from wxb_service.auth import check_key
from wxb_service.scheduler.lanes import overloaded
from wxb_service.settings import MIB, Settings

SMALL_BODY = 64 * 1024
"""A body up to this size is always admitted, so large uploads cannot lock small requests out."""

_NEGLECT_SECONDS, _FAR_OVER_NEGLECT_SECONDS = 0.5, 0.1
"""A quick worker makes another budget's worth of answers within the first of these."""

Abort = Callable[[], None]


class Memory:
    def __init__(self, settings: Settings) -> None:
        self.budget = max(settings.upload_memory_mb * MIB, settings.limits.request_bytes)
        self.uploads = 0
        self._key = settings.api_key
        self._unread: dict[Abort, tuple[int, float]] = {}
        """Each unsent answer's size, and when its client last took any. The oldest is first."""
        self._unread_total = 0

    def admit(self, environ: dict[str, Any], size: int) -> None:
        """Raises unless a large upload may take `size` more bytes."""
        if self._key:
            check_key(environ, self._key)
        if self.uploads + size > self.budget or self._unread_total > 2 * self.budget:
            raise overloaded()

    def hold_answer(self, abort: Abort, size: int) -> None:
        self._unread_total += size - self._unread.pop(abort, (0, 0))[0]
        if size:
            self._unread[abort] = size, (now := monotonic())
            self.drop_neglected(now)

    def drop_neglected(self, now: float) -> None:
        """Past the budget, those who have stopped reading lose their answers."""
        while self._unread_total > self.budget and len(self._unread) > 1:
            abort, (_, last_read) = next(iter(self._unread.items()))
            is_far_over = self._unread_total > 1.2 * self.budget
            if now - last_read < (_FAR_OVER_NEGLECT_SECONDS if is_far_over else _NEGLECT_SECONDS):
                return
            self.hold_answer(abort, 0)
            abort()
