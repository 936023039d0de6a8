"""The memory that a worker's connections may hold: for uploads, and as much again for answers."""

from collections.abc import Callable
from typing import Any

from wxb_service.auth import check_key
from wxb_service.scheduler.lanes import overloaded
from wxb_service.settings import MIB, Settings

SMALL_BODY = 64 * 1024
"""A body up to this size is always admitted, so large uploads cannot lock small requests out."""

Abort = Callable[[], None]


class Memory:
    def __init__(self, settings: Settings) -> None:
        self.budget = max(settings.upload_memory_mb * MIB, settings.limits.request_bytes)
        self.uploads = 0
        self._key = settings.api_key
        self._unread: dict[Abort, int] = {}
        """The answers that clients have not taken yet, the longest neglected first."""
        self._unread_total = 0

    def admit(self, environ: dict[str, Any], size: int) -> None:
        """Raises unless a large upload may take `size` more bytes."""
        if self._key:
            check_key(environ, self._key)
        if self.uploads + size > self.budget:
            raise overloaded()

    def hold_answer(self, abort: Abort, size: int) -> None:
        """Past the budget it is those who do not read that are dropped, and no one else refused."""
        self._unread_total += size - self._unread.pop(abort, 0)
        if size:
            self._unread[abort] = size
        while self._unread_total > self.budget and len(self._unread) > 1:
            oldest = next(iter(self._unread))
            self._unread_total -= self._unread.pop(oldest)
            oldest()
