"""One client's connection: its deadlines, the memory it holds, and the order of its replies."""

import asyncio
import math
from collections import deque
from time import monotonic
from typing import cast

from wxb.errors import WxbError
from wxb_service import lanes
from wxb_service.server.gateway import SMALL_BODY, Environ, Gateway, Reply, overloaded
from wxb_service.server.messages import KEEP_ALIVE, RequestReader, base_environ, reply_bytes
from wxb_service.settings import Settings

_SLOWEST_BYTES_A_SECOND = 16 * 1024
_LAST_CALL_SECONDS = 0.5


class Connection(asyncio.Protocol):
    """Reading pauses whenever a reply is owed or unsent, so a client cannot pile up work."""

    def __init__(self, gateway: Gateway, settings: Settings, peers: set["Connection"]) -> None:
        self._gateway, self._settings, self._peers = gateway, settings, peers
        self._requests: deque[Environ] = deque()
        self._busy = self._blocked = self._paused = False
        self._deaf = False
        """No more requests will be read. What still arrives is thrown away."""
        self._last_request = False
        self._held = 0
        self._began: float | None = None
        self._deadline = monotonic() + settings.timeout

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        ends = (transport.get_extra_info(end) or ("", 0) for end in ("sockname", "peername"))
        max_body = self._settings.limits.request_bytes
        self._reader = RequestReader(base_environ(*ends), max_body, self._requests.append)
        self._peers.add(self)

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        try:
            self._reader.feed(data)
            if self._requests:
                self._began = None
            if self._reader.body.tell() > SMALL_BODY and not self._gateway.has_room(len(data)):
                raise overloaded()
        except WxbError as error:
            self.refuse(error)
        else:
            self._advance()

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        asyncio.get_running_loop().call_soon(self._advance)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        self._stop_reading()
        if not self._busy:  # Otherwise the slow thread still has the body.
            self._requests.clear()
            self._hold(0)

    def check_deadline(self, now: float) -> None:
        if now < self._deadline:
            return
        if self._reader.begun and not (self._deaf or self._blocked):
            message = "The request arrived too slowly. Send it without pauses."
            self.refuse(WxbError(message, "request_timeout", 408))
            self._deadline = now + 1
        else:
            self._transport.abort()

    def wind_down(self) -> None:
        """Finish the request in progress, or one that is just on its way, and then close."""
        self._last_request = True
        if self._began is None and not (self._requests or self._blocked):
            self._deadline = min(self._deadline, monotonic() + _LAST_CALL_SECONDS)

    def refuse(self, error: WxbError) -> None:
        if environ := self._stop_reading():
            self._requests.append(
                {**environ, lanes.REFUSAL: error, lanes.BODY: b"", KEEP_ALIVE: False}
            )
            self._advance()

    def _stop_reading(self) -> Environ | None:
        was_deaf, self._deaf = self._deaf, True
        return None if was_deaf else self._reader.abandon()

    def _advance(self) -> None:
        """Answer what can be answered now; then set the memory held, the deadline and the flow."""
        while self._requests and not (self._busy or self._blocked or self._transport.is_closing()):
            if reply := self._gateway.answer(dict(self._requests[0]), self._answered_later):
                self._send(reply)
            else:
                self._busy = True
        if self._transport.is_closing():
            return
        unsent = self._transport.get_write_buffer_size() if self._blocked else 0
        waiting = sum(len(each[lanes.BODY]) for each in self._requests) if self._requests else 0
        self._hold(self._reader.body.tell() + waiting + unsent)
        self._deadline = self._next_deadline(unsent)
        if self._paused != (self._busy or self._blocked):
            self._paused = not self._paused
            (self._transport.pause_reading if self._paused else self._transport.resume_reading)()
        arriving = self._reader.environ
        if (
            arriving
            and not self._requests
            and arriving.pop("HTTP_EXPECT", "").lower() == "100-continue"
        ):
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _next_deadline(self, unsent: int) -> float:
        now, timeout = monotonic(), self._settings.timeout
        if self._busy:
            return math.inf
        if self._blocked or self._deaf:
            return now + timeout + unsent / _SLOWEST_BYTES_A_SECOND
        if not self._reader.begun:
            return now + self._settings.idle_timeout
        self._began = self._began or now
        earned = self._reader.body.tell() / _SLOWEST_BYTES_A_SECOND
        return min(now, self._began + earned) + timeout

    def _answered_later(self, reply: Reply) -> None:
        self._busy = False
        if self._transport.is_closing():
            self.connection_lost(None)
        else:
            self._send(reply)
            self._advance()

    def _send(self, reply: Reply) -> None:
        request = self._requests.popleft()
        keep_alive = request[KEEP_ALIVE] and not self._last_request
        self._transport.write(reply_bytes(reply, keep_alive))
        if keep_alive:
            return
        self._stop_reading()
        self._requests.clear()
        # Closing with bytes unread sends a reset, which can destroy the reply on its way. So we
        # close our half and discard the rest, until the client closes or its time is up.
        self._transport.write_eof()

    def _hold(self, size: int) -> None:
        self._gateway.held += size - self._held
        self._held = size
