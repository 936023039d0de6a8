"""The gunicorn worker: accepting connections fairly, keeping time, and shutting down."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import MutableSequence
from functools import partial
from time import monotonic

import uvloop
from gunicorn.workers.base import Worker

from wxb_service.context import service_of
from wxb_service.logs import log
from wxb_service.scheduler.lanes import overloaded
from wxb_service.server.connection import Connection
from wxb_service.server.gateway import Gateway
from wxb_service.server.memory import Memory
from wxb_service.server.scratch import Scratch

MAX_CONNECTIONS = 2048
_TICK_SECONDS = 0.1
_ACCEPTS_A_TURN = 256


class LoopWorker(Worker):  # type: ignore[misc]
    alive: bool
    loads: MutableSequence[int]
    """Each worker's open connections, in shared memory. The runner sets this and the next two."""
    seat: int
    scratch: Scratch

    def run(self) -> None:
        service = service_of(self.wsgi)
        self.scratch.renew()
        service.store.reports = False
        service.store.watch()
        self._settings = service.settings
        self._memory = Memory(service.settings)
        self._connections: set[Connection] = set()
        self._arriving: set[asyncio.Task[None]] = set()
        self._listener: socket.socket = self.sockets[0].sock
        sys.setswitchinterval(0.0005)  # How long a lane's thread may keep the loop waiting.
        uvloop.run(self._serve())
        self._gateway.close()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(
            lambda _, what: log(logging.ERROR, what["message"], what.get("exception"))
        )
        self._gateway = Gateway(self.wsgi, self._memory.budget)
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
        self.scratch.mend()
        now = monotonic()
        for connection in list(self._connections):
            connection.check_deadline(now)
        self._memory.drop_neglected(now)
        self._publish_load()
        await asyncio.sleep(_TICK_SECONDS)

    def _listen(self, take_some: bool = False) -> None:
        if self.alive:
            self._loop.add_reader(self._listener.fileno(), self._on_connection)
            if take_some:  # The other workers have had their chance.
                self._accept_some(1 + len(self._connections) // 8)

    def _on_connection(self) -> None:
        """Left alone, one worker takes a whole burst of connections while the others idle."""
        if (load := self._publish_load()) > min(self.loads):
            self._step_back(0.001)
        else:
            others = [each for seat, each in enumerate(self.loads) if seat != self.seat]
            self._accept_some(1 + load // 8 + min(others, default=MAX_CONNECTIONS) - load)

    def _accept_some(self, most: int) -> None:
        """Many at a time: under a flood, a probe's connection waits behind hundreds of others."""
        for _ in range(min(most, _ACCEPTS_A_TURN)):
            if not self._accept():
                break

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
        create = partial(Connection, self._gateway, self._memory, self._settings, self._connections)
        _, connection = await self._loop.connect_accepted_socket(create, client)
        if len(self._connections) > MAX_CONNECTIONS:
            connection.refuse(overloaded())

    def _publish_load(self) -> int:
        load = self.loads[self.seat] = len(self._connections) + len(self._arriving)
        return load
