"""The gunicorn worker: accepting connections fairly, keeping time, and shutting down."""

import asyncio
import os
import socket
import sys
from collections.abc import MutableSequence
from functools import partial
from time import monotonic

import uvloop
from gunicorn.workers.base import Worker

from wxb_service.context import service_of
from wxb_service.server.connection import Connection
from wxb_service.server.gateway import Gateway, overloaded

MAX_CONNECTIONS = 2048
_TICK_SECONDS = 0.1


class LoopWorker(Worker):  # type: ignore[misc]
    alive: bool
    loads: MutableSequence[int]
    """Each worker's open connections, in shared memory. The runner sets this and `seat`."""
    seat: int

    def run(self) -> None:
        service = service_of(self.wsgi)
        service.store.reports = False
        service.store.watch()
        self._settings = service.settings
        self._gateway = Gateway(self.wsgi, service.settings)
        self._connections: set[Connection] = set()
        self._arriving: set[asyncio.Task[None]] = set()
        self._listener: socket.socket = self.sockets[0].sock
        sys.setswitchinterval(0.0005)  # How long the slow thread may keep the loop waiting.
        with self.wsgi.app_context():  # Flask then reuses it, instead of making one a request.
            uvloop.run(self._serve())
        self._gateway.close()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._listen()
        while self.alive and self.ppid == os.getppid():
            await self._tick()
        self.alive = False
        self._loop.remove_reader(self._listener.fileno())
        while self._accept():  # Those in the kernel's queue have already sent their requests.
            pass
        self._listener.close()
        end = monotonic() + self.cfg.graceful_timeout
        while (self._connections or self._arriving) and monotonic() < end:
            for connection in self._connections:
                connection.wind_down()
            await self._tick()

    async def _tick(self) -> None:
        self.notify()
        now = monotonic()
        for connection in list(self._connections):
            connection.check_deadline(now)
        self._publish_load()
        await asyncio.sleep(_TICK_SECONDS)

    def _listen(self, accept_first: bool = False) -> None:
        if self.alive:
            if accept_first:
                self._accept()
            self._loop.add_reader(self._listener.fileno(), self._on_knock)

    def _on_knock(self) -> None:
        """Left alone, one worker takes a whole burst of connections while the others idle."""
        if self._publish_load() > min(self.loads):
            self._step_back(0.001)
        else:
            self._accept()

    def _step_back(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._loop.call_later(seconds, self._listen, True)

    def _accept(self) -> bool:
        try:
            client, _ = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return False
        except OSError:  # Out of file descriptors, until deadlines free some.
            self._step_back(_TICK_SECONDS)
            return False
        task = self._loop.create_task(self._adopt(client))
        self._arriving.add(task)
        task.add_done_callback(self._arriving.discard)
        self._publish_load()
        return True

    async def _adopt(self, client: socket.socket) -> None:
        create = partial(Connection, self._gateway, self._settings, self._connections)
        _, connection = await self._loop.connect_accepted_socket(create, client)
        if len(self._connections) > MAX_CONNECTIONS:
            connection.refuse(overloaded())

    def _publish_load(self) -> int:
        load = self.loads[self.seat] = len(self._connections) + len(self._arriving)
        return load
