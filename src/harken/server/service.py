"""One worker's sessions: whom it admits, and which thread decodes them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from harken.runtime.options import LIVE_CHUNK_MS
from harken.runtime.recognizer import Recognizer
from harken.server.choices import Choices, Opener
from harken.server.load import Load
from harken.server.metrics import Metrics
from harken.server.options import MEGABYTE, Limits
from harken.server.refusal import Refusal
from harken.server.scheduler import Scheduler, Turn
from harken.server.session import Session
from harken.server.sources import ClientAudio, UploadedAudio
from harken.server.warming import Cost

# A chunk waits longest for others from this load on. An idle worker has no need of batches.
MOST_PATIENCE_SECONDS, PATIENT_LOAD = 0.1, 0.8
# A batch is as large as takes about so long, within these sizes.
STEP_SECONDS, BATCH_SIZES = 0.12, (4, 256)
# Longer chunks, whole utterances and attention searches would hold up everyone else's chunks.
LONGEST_QUICK_CHUNK_SECONDS, SLOW_BATCH_SIZE = 2.0, 4
# Uploads fill the worker up to this load, and always get a little.
FULL_LOAD, LEAST_UPLOAD_SHARE = 0.9, 0.05
FEWEST_STREAMS = 2
SHUTTING_DOWN = "the server is shutting down"
# A place is soon free again if it was taken by a client that then sent a whole recording.
ADMISSION_TRIES, POLL_SECONDS = 8, 0.05


class Service:
    """Its methods are for the event loop."""

    def __init__(self, recognizer: Recognizer, limits: Limits, first_cost: Cost) -> None:
        self.recognizer, self.limits = recognizer, limits
        self.metrics, self.load = Metrics(), Load(first_cost.whole)
        self._closing_cost = first_cost.at_close
        self.connections = self.uploads = 0
        self.draining = False
        self.live: dict[Session, ClientAudio] = {}
        self._uploaded: set[Session] = set()
        self._arriving: set[asyncio.Timeout] = set()
        self._next_start = 0.0
        self._streams = 0
        """The live ones, and those that have a place and are being opened."""
        self._opener = Opener(recognizer)
        size = round(STEP_SECONDS / (first_cost.whole * LIVE_CHUNK_MS / 1000))
        self._batch_size = min(max(size, BATCH_SIZES[0]), BATCH_SIZES[1])

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._quick = Scheduler(self._batch_size, self._patience, self._count_live)
        slow = partial(Scheduler, SLOW_BATCH_SIZE, self._patience, spare_share=self._spare_share)
        self._slow, self._files = slow(self._count_live), slow(partial(self._count, "upload"))
        try:
            yield
        finally:
            self.draining = True
            for scheduler in (self._quick, self._slow, self._files):
                await asyncio.to_thread(scheduler.stop)

    @property
    def capacity(self) -> int:
        if not self.limits.max_load:
            return self.limits.max_streams
        fitting = max(math.floor(self.limits.max_load / self.load.cost), FEWEST_STREAMS)
        return min(fitting, self.limits.max_streams)

    def publish(self) -> None:
        self.metrics.streams.set(len(self.live))
        self.metrics.uploads.set(self.uploads)
        self.metrics.capacity.set(self.capacity)
        self.metrics.load.set(self.load.busy)

    @asynccontextmanager
    async def live_session(
        self, choices: Choices, audio: ClientAudio
    ) -> AsyncIterator[tuple[Session, Scheduler]]:
        await self._wait_for_place()
        self._streams += 1
        try:
            await self._stagger()
            session = Session(*await self._opener.open(choices, live=True), audio)
            scheduler = self._scheduler_for(session)
            self.metrics.requests.labels("stream").inc()
            self.live[session] = audio
            try:
                yield session, scheduler
            finally:
                scheduler.drop(session)
                del self.live[session]
        finally:
            self._streams -= 1

    @asynccontextmanager
    async def upload_place(self) -> AsyncIterator[None]:
        self.check_open()
        if self.uploads >= self.limits.max_uploads:
            raise Refusal("busy", f"the server has {self.uploads} uploads already; try again")
        self.uploads += 1
        try:
            yield
        finally:
            self.uploads -= 1

    @asynccontextmanager
    async def upload_arriving(self) -> AsyncIterator[None]:
        """Around an upload's work before it has a session, so that `give_up` can end that too."""
        try:
            async with asyncio.timeout(None) as deadline:
                self._arriving.add(deadline)
                yield
        except TimeoutError:
            raise Refusal("busy", SHUTTING_DOWN) from None
        finally:
            self._arriving.discard(deadline)

    @asynccontextmanager
    async def upload_session(
        self, choices: Choices, audio: UploadedAudio
    ) -> AsyncIterator[Session]:
        session = Session(*await self._opener.open(choices, live=False), audio)
        self.metrics.requests.labels("upload").inc()
        self._uploaded.add(session)
        self._files.offer(session)
        try:
            yield session
        finally:
            self._files.drop(session)
            self._uploaded.remove(session)

    def check_open(self) -> None:
        if self.draining:
            raise Refusal("busy", SHUTTING_DOWN)

    def check_buffers(self, arriving_bytes: int = 0) -> None:
        most = self.limits.max_buffered_mb
        if arriving_bytes + sum(len(each.buffer) for each in self.live.values()) > most * MEGABYTE:
            raise Refusal("busy", f"over {most:g} MB of audio wait to be decoded; send it slower")

    async def drain(self) -> None:
        """End every stream as if its client had, and wait until they and the uploads are done."""
        self.draining = True
        while self._streams or self.uploads:
            for session, audio in self.live.items():
                if not audio.ended:
                    audio.interrupted = audio.ended = True
                self._scheduler_for(session).offer(session)
            await asyncio.sleep(POLL_SECONDS)

    def give_up(self) -> bool:
        """Fail the sessions that are left. False if there are none."""
        for session in (left := [*self.live, *self._uploaded]):
            session.updates.put_nowait(session.failure("busy", SHUTTING_DOWN))
        for deadline in self._arriving:
            deadline.reschedule(0)
        return bool(left or self._arriving)

    async def _stagger(self) -> None:
        """Streams that began together would have all their chunks, and their ends, due at once."""
        now, period = time.monotonic(), LIVE_CHUNK_MS / 1000
        wait = min(max(self._next_start - now, 0), period)
        self._next_start = now + wait + period / self.capacity
        await asyncio.sleep(wait)

    async def _wait_for_place(self) -> None:
        for _ in range(ADMISSION_TRIES):
            self.check_open()
            if self._paced_streams() < self.capacity:
                return
            await asyncio.sleep(POLL_SECONDS)
        raise Refusal("busy", f"the server is full, with {self._streams} streams; try again")

    def _paced_streams(self) -> int:
        return max(self._streams - len(self._quick.ahead) - len(self._slow.ahead), 0)

    def _scheduler_for(self, session: Session) -> Scheduler:
        short = session.chunk_seconds <= LONGEST_QUICK_CHUNK_SECONDS
        return self._quick if short and session.recognizer.method != "attention" else self._slow

    def _patience(self) -> float:
        others = max(self._paced_streams() - 1, 0)
        return MOST_PATIENCE_SECONDS * min(others * self.load.cost / PATIENT_LOAD, 1)

    def _spare_share(self) -> float:
        if self.draining or not (streams := self._paced_streams()):
            return 1.0
        return max(FULL_LOAD - streams * self.load.cost, LEAST_UPLOAD_SHARE)

    def _count_live(self, turn: Turn) -> None:
        self._count("stream", turn)
        if not turn.spare:
            owed = self._closing_cost * turn.opened_seconds
            self.load.record(turn.seconds, turn.audio_seconds, owed)
            if turn.sessions:
                self.metrics.batch.observe(turn.sessions)
            for delay in turn.delays:
                self.metrics.delay.observe(delay)

    def _count(self, kind: str, turn: Turn) -> None:
        self.metrics.audio.labels(kind).inc(turn.audio_seconds)
        self.metrics.busy.labels(kind).inc(turn.seconds)
