"""One process that serves: uvicorn, with an end that finishes the open utterances."""

import asyncio
import gc
import logging
import math
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import uvicorn

from harken.runtime.recognizer import Recognizer
from harken.server.app import make_app
from harken.server.connections import Connections
from harken.server.listener import BACKLOG
from harken.server.options import MEGABYTE, Access, Limits
from harken.server.service import POLL_SECONDS, Service
from harken.server.warming import first_cost

# A step gives up the interpreter's lock many times, and must soon get it back from an upload.
SWITCH_SECONDS = 0.001
TICKS_A_ROUND = 5  # uvicorn ticks ten times a second.
NEW_OBJECTS_PER_COLLECTION = 10_000
# From this load on, the event loop naps for so long between its turns.
NAPPING_LOAD, NAP_SECONDS, AWAKE_SECONDS = 0.5, 0.015, 0.001


class Job(NamedTuple):
    """All that a worker needs. It can be sent to another process."""

    load: Callable[[], Recognizer]
    limits: Limits
    access: Access


class Worker(uvicorn.Server):
    def __init__(self, service: Service, access: Access, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            make_app(service, access),
            http="h11",
            ws="websockets-sansio",
            ws_max_size=round(service.limits.max_frame_mb * MEGABYTE),
            ws_per_message_deflate=False,  # Audio barely shrinks.
            ws_ping_timeout=None,  # Many clients answer a ping only when they read.
            # The default of 5 s is also httpx's, whose next request could meet the close.
            timeout_keep_alive=math.ceil(service.limits.idle_seconds),
            backlog=BACKLOG,
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self.service, self._on_ready = service, on_ready
        self._connections = Connections(self.server_state.connections, service)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.service.publish()
        self._napping = asyncio.create_task(self._nap_when_busy())
        self._on_ready()

    async def _nap_when_busy(self) -> None:
        """Each frame would interrupt a step, and find the CPU's caches cold. Now they gather."""
        while True:
            if self.service.load.busy < NAPPING_LOAD or self.service.uploads:
                await asyncio.sleep(POLL_SECONDS)
            else:
                time.sleep(NAP_SECONDS)
                await asyncio.sleep(AWAKE_SECONDS)

    async def on_tick(self, counter: int) -> bool:
        self.service.publish()
        if counter % TICKS_A_ROUND == 0:
            self._connections.close_mute_ones()
            self._connections.limit_unfinished_frames()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        draining = asyncio.create_task(self.service.drain())
        with suppress(TimeoutError):
            async with asyncio.timeout(self.service.limits.shutdown_seconds):
                while not (draining.done() or self.force_exit):
                    await asyncio.sleep(POLL_SECONDS)
        draining.cancel()
        if self.service.give_up():
            await asyncio.sleep(2 * POLL_SECONDS)  # For their clients to be told.
        await super().shutdown(sockets)


def prepare(job: Job) -> Service:
    """Load the model, and set this whole process up for serving."""
    recognizer = job.load()
    service = Service(recognizer, job.limits, first_cost(recognizer))
    # From here on these would log only what clients send: their hotwords and their files' faults.
    for name in ("harken.search.hotwords", "harken.audio.files", "python_multipart.multipart"):
        logging.getLogger(name).disabled = True
    logging.getLogger("uvicorn.error").addFilter(lambda r: "UTF-8" not in str(r.msg))
    gc.freeze()
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(SWITCH_SECONDS)
    # After a clean end uvicorn raises the signal again, which would make the status a failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    return service
