"""Several workers on one port.

The kernel would share connections out unevenly, and a full worker would refuse streams while
another had room. So the first process accepts them, and passes each to the worker that has fewest.
"""

import asyncio
import logging
import multiprocessing
import os
import selectors
import signal
import socket
from collections import deque
from collections.abc import Callable, MutableSequence
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory

from prometheus_client.multiprocess import mark_process_dead

from harken.errors import HarkenError
from harken.server.listener import BACKLOG
from harken.server.metrics import SHARED_FOLDER
from harken.server.worker import Job, Worker, prepare

logger = logging.getLogger(__name__)

SPAWN = multiprocessing.get_context("spawn")
READY = b"\0"
TICK_SECONDS = 0.1


class _FedWorker(Worker):
    """Gets its connections over `channel`, and counts in `closed` those that are over."""

    def __init__(self, job: Job, channel: socket.socket, closed: MutableSequence[int]) -> None:
        super().__init__(prepare(job), job.access, self._take_connections)
        self._channel, self._closed, self._adopted = channel, closed, 0
        self._adopting: set[asyncio.Task[None]] = set()

    async def on_tick(self, counter: int) -> bool:
        self._closed[0] = self._adopted - len(self.server_state.connections)
        return await super().on_tick(counter)

    def _take_connections(self) -> None:
        asyncio.get_running_loop().add_reader(self._channel, self._receive)
        with suppress(OSError):
            self._channel.send(READY)

    def _receive(self) -> None:
        message, files = b"", list[int]()
        with suppress(ConnectionError):
            message, files, *_ = socket.recv_fds(self._channel, 1, 1)
        if not message:  # The first process has stopped, or died.
            asyncio.get_running_loop().remove_reader(self._channel)
            self.should_exit = True
        for file in files:
            self._adopting.add(task := asyncio.create_task(self._adopt(file)))
            task.add_done_callback(self._adopting.discard)

    async def _adopt(self, file: int) -> None:
        protocol = partial(
            self.config.http_protocol_class,
            config=self.config,  # type: ignore[call-arg]
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        with suppress(OSError):
            connection = socket.socket(fileno=file)
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
        self._adopted += 1


def _work(job: Job, channel: socket.socket, closed: MutableSequence[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # While it loads, Ctrl-C is the first process's.
    try:
        worker = _FedWorker(job, channel, closed)
    except (HarkenError, OSError) as error:
        channel.sendall(str(error).encode(errors="replace"))
    else:
        worker.run([])


class _Child:
    def __init__(self, job: Job) -> None:
        self.channel, theirs = socket.socketpair()
        self._closed = SPAWN.RawArray("q", 1)
        self.process = SPAWN.Process(target=_work, args=(job, theirs, self._closed))
        self.process.start()
        theirs.close()
        self.channel.setblocking(False)
        self.ready, self._passed = False, 0

    @property
    def connections(self) -> int:
        return self._passed - int(self._closed[0])

    def take(self, connection: socket.socket) -> bool:
        with suppress(OSError):
            socket.send_fds(self.channel, [b"c"], [connection.fileno()])
            self._passed += 1
            return True
        return False


class Workers:
    def __init__(self, job: Job, listener: socket.socket) -> None:
        self._job, self._listener = job, listener
        self._children: list[_Child] = []
        self._selector = selectors.DefaultSelector()
        self._accepted: deque[socket.socket] = deque()
        self._stopping = False

    def run(self, count: int, on_ready: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        with TemporaryDirectory() as os.environ[SHARED_FOLDER]:
            try:
                for _ in range(count):
                    self._start_child()
                self._serve_until(lambda: all(child.ready for child in self._children))
                if not self._stopping:
                    self._listener.listen(BACKLOG)
                    self._listener.setblocking(False)
                    self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
                    on_ready()
                self._serve_until(lambda: False)
            finally:
                self._stop()

    def _serve_until(self, done: Callable[[], bool]) -> None:
        while not (self._stopping or done()):
            for key, _ in self._selector.select(TICK_SECONDS):
                key.data()
            self._pass_on()

    def _start_child(self) -> None:
        self._children.append(child := _Child(self._job))
        self._selector.register(child.channel, selectors.EVENT_READ, partial(self._hear, child))

    def _hear(self, child: _Child) -> None:
        message = b""
        with suppress(ConnectionError):
            message = child.channel.recv(1 << 16)
        if message == READY:
            child.ready = True
        elif not child.ready:
            raise HarkenError(message.decode(errors="replace") or "a worker died as it started")
        elif not self._stopping:
            self._selector.unregister(child.channel)
            self._children.remove(child)
            child.channel.close()
            child.process.join()
            mark_process_dead(child.process.pid)  # type: ignore[no-untyped-call]
            logger.warning(
                "a worker ended with status %s; starting another", child.process.exitcode
            )
            self._start_child()

    def _accept(self) -> None:
        with suppress(OSError):
            self._accepted.append(connection := self._listener.accept()[0])
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _pass_on(self) -> None:
        """A channel holds only some hundreds, so the rest of a burst waits here."""
        while self._accepted:
            children = sorted(self._children, key=lambda c: (not c.ready, c.connections))
            if not any(child.take(self._accepted[0]) for child in children):
                return
            self._accepted.popleft().close()

    def _stop(self) -> None:
        for each in (self._listener, *self._accepted):
            each.close()
        for child in self._children:
            child.channel.close()
            if not child.ready:
                child.process.kill()
        for child in self._children:
            child.process.join()
        del os.environ[SHARED_FOLDER]
