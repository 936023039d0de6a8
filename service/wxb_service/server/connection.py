"""One client's connection: its deadlines, the memory it holds, and the order of its replies."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from time import monotonic
from typing import cast

from wxb.errors import WxbError
from wxb_service import keys
from wxb_service.keys import HUNG_UP, KEEP_ALIVE
from wxb_service.server.gateway import Environ, Gateway, Reply
from wxb_service.server.memory import SMALL_BODY, Memory
from wxb_service.server.messages import RequestReader, base_environ, reply_head
from wxb_service.settings import Settings

_SLOWEST_BYTES_A_SECOND = 16 * 1024
_TIMEOUTS_A_REQUEST = 12
_LAST_CALL_SECONDS = 0.5
_MAX_PIPELINED = 128
_MOST_REST_SECONDS = 0.5


class Connection(asyncio.Protocol):
    """Reading pauses while requests wait or a reply is unsent, so a client cannot pile up work."""

    def __init__(
        self, gateway: Gateway, memory: Memory, settings: Settings, peers: set["Connection"]
    ) -> None:
        self._gateway, self._memory, self._settings, self._peers = gateway, memory, settings, peers
        self._requests: deque[Environ] = deque()
        self._busy = False
        """The first request is with the app."""
        self._resting = False
        """It was just told that we are busy, and is not listened to for a moment."""
        self._stream: Iterator[bytes] | None = None
        """The rest of the reply to the first request."""
        self._blocked = False
        """The client has not taken the last reply yet."""
        self._deaf = False
        """No more requests will be read. What still arrives is thrown away."""
        self._paused = self._winding_down = False
        self._held = self._unsent = 0
        self._deadline = monotonic() + settings.timeout
        self._last_byte_due: float | None = None
        """For the request that is arriving, if one is."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        server, client = (transport.get_extra_info(e) or ("", 0) for e in ("sockname", "peername"))
        max_body = self._settings.limits.request_bytes
        self._reader = RequestReader(base_environ(server, client), max_body, self._enqueue)
        self._peers.add(self)

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        reader, before = self._reader, self._reader.body.tell()
        try:
            reader.feed(data)
            if reader.environ and reader.body.tell() > SMALL_BODY:
                self._memory.admit(reader.environ, reader.body.tell() - before)
        except WxbError as error:
            self.refuse(error)
            return
        if reader.begun and not self._requests:
            self._allow_for(reader.body.tell() - before)
        self._advance()

    def eof_received(self) -> bool:
        """Stay open only if a reply is still owed."""
        self._stop_reading()
        if self._requests:
            self._requests[0][HUNG_UP], self._requests[-1][KEEP_ALIVE] = True, False
        return bool(self._requests)

    def pause_writing(self) -> None:
        self._blocked = True
        self._await_client()

    def resume_writing(self) -> None:
        self._blocked = False
        self._await_client()
        asyncio.get_running_loop().call_soon(self._pump if self._stream else self._advance)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        self.eof_received()
        self._stream = None
        self._memory.hold_answer(self._abort, 0)
        if not self._busy:  # Otherwise the app still has the body.
            self._requests.clear()
            self._hold(0)

    def check_deadline(self, now: float) -> None:
        if self._busy or now < self._deadline:
            return
        if self._reader.begun and not (self._deaf or self._blocked):
            message = "The request arrived too slowly. Send it without pauses."
            self.refuse(WxbError(message, "request_timeout", 408))
            self._deadline = now + 1
        else:
            self._transport.abort()

    def wind_down(self) -> None:
        """Finish the request in progress, or one that is just on its way, and then close."""
        self._winding_down = True
        if self._last_byte_due is None and not (self._requests or self._blocked):
            self._deadline = min(self._deadline, monotonic() + _LAST_CALL_SECONDS)

    def refuse(self, error: WxbError) -> None:
        if environ := self._stop_reading():
            self._enqueue({**environ, keys.REFUSAL: error, keys.BODY: b"", KEEP_ALIVE: False})
            self._advance()

    def _abort(self) -> None:
        self._transport.abort()

    def _enqueue(self, request: Environ) -> None:
        if len(self._requests) < _MAX_PIPELINED:
            self._requests.append(request)
        else:  # A client must send again what a closed connection left unanswered.
            self._requests[-1][KEEP_ALIVE] = False

    def _stop_reading(self) -> Environ | None:
        was_deaf, self._deaf = self._deaf, True
        return None if was_deaf else self._reader.abandon()

    def _advance(self) -> None:
        """Answer one request if we can; then settle the memory held and the flow."""
        if self._transport.is_closing():
            return
        if self._requests and not (self._busy or self._blocked or self._stream or self._resting):
            self._busy = True
            self._gateway.submit(self._requests[0], self._send, len(self._peers) == 1)
        held = self._reader.body.tell()
        for request in self._requests:
            held += len(request[keys.BODY])
        self._hold(held)
        # Behind a lone request we keep listening, to notice a client that leaves.
        is_ahead = len(self._requests) + (bool(self._requests) and self._reader.begun) > 1
        pause = self._blocked or self._resting or is_ahead
        if pause != self._paused and not self._transport.is_closing():
            self._paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()
        arriving = None if self._requests else self._reader.environ
        if arriving and arriving.pop("HTTP_EXPECT", "").lower() == "100-continue":
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _send(self, reply: Reply) -> None:
        self._busy = False
        if self._transport.is_closing():
            self.connection_lost(None)
            return
        request = self._requests[0]
        request[KEEP_ALIVE] &= not self._winding_down
        if isinstance(reply.body, bytes):
            self._transport.write(reply_head(reply, request[KEEP_ALIVE]) + reply.body)
            self._end_reply(reply.status.startswith("503"))
            return
        if request["SERVER_PROTOCOL"] == "HTTP/1.1":
            reply.headers.append(("Transfer-Encoding", "chunked"))
            self._stream = chain(
                (b"%x\r\n%s\r\n" % (len(p), p) for p in reply.body if p), [b"0\r\n\r\n"]
            )
        else:  # The close will mark the end.
            self._stream, request[KEEP_ALIVE] = reply.body, False
        self._transport.write(reply_head(reply, request[KEEP_ALIVE]))
        self._pump()

    def _pump(self) -> None:
        """Send one piece of a streamed reply, and let the loop turn before the next."""
        if self._stream is None or self._transport.is_closing():
            return
        if not self._blocked:
            if (piece := next(self._stream, None)) is None:
                self._stream = None
                self._end_reply(False)
                return
            self._transport.write(piece)
        self._await_client()
        if not self._blocked:
            asyncio.get_running_loop().call_soon(self._pump)

    def _rest(self) -> None:
        """Clients that retry at once would otherwise keep the worker busy with refusing them."""

        def wake() -> None:
            self._resting = False
            self._advance()

        self._resting = True
        asyncio.get_running_loop().call_later(
            min(len(self._peers) / 1000, _MOST_REST_SECONDS), wake
        )

    def _end_reply(self, was_busy: bool) -> None:
        request = self._requests.popleft()
        keep_alive = request[KEEP_ALIVE]
        if was_busy and keep_alive:
            self._rest()
        if not keep_alive:
            self._stop_reading()
            self._requests.clear()
            # Closing with bytes unread sends a reset, which can destroy the reply on its way. So
            # we close our half and discard the rest, until the client closes or its time is up.
            (self._transport.close if HUNG_UP in request else self._transport.write_eof)()
        self._await_client()
        self._advance()

    def _await_client(self) -> None:
        """Set the deadline after a reply: to take it, to close, or to send the next request."""
        self._last_byte_due, seconds = None, self._settings.idle_timeout
        unsent = self._transport.get_write_buffer_size() if self._blocked else 0
        unsent += self._requests[0][keys.STREAM_BYTES] if self._stream else 0
        if unsent or self._unsent:
            self._unsent = unsent
            self._memory.hold_answer(self._abort, unsent)
        if unsent or self._deaf or self._reader.begun:
            seconds = self._settings.timeout + unsent / _SLOWEST_BYTES_A_SECOND
        self._deadline = monotonic() + seconds

    def _allow_for(self, body_bytes: int) -> None:
        """An arriving request starts with one time-out in hand, and its body earns that back."""
        now, timeout = monotonic(), self._settings.timeout
        if self._last_byte_due is None:
            self._last_byte_due, self._deadline = now + _TIMEOUTS_A_REQUEST * timeout, math.inf
        earned = self._deadline + body_bytes / _SLOWEST_BYTES_A_SECOND
        self._deadline = min(earned, now + timeout, self._last_byte_due)

    def _hold(self, size: int) -> None:
        self._memory.uploads += size - self._held
        self._held = size
