"""A thread that steps sessions in batches, so that the event loop only moves bytes."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from harken.errors import HarkenError
from harken.runtime.recognizer import Recognizer
from harken.runtime.stream import Draft
from harken.server.refusal import code_of
from harken.server.session import Session, Update

logger = logging.getLogger(__name__)

# A resting thread looks this often whether its share has grown.
REST_SECONDS = 0.05

Batch = dict[Session, float]
"""Sessions, each with the time since which it has been ready."""


class Turn(NamedTuple):
    """The work on one batch."""

    sessions: int
    seconds: float
    audio_seconds: float
    opened_seconds: float
    """How much more audio now waits for its segment to close. It can be negative."""
    delays: list[float]
    """Of each session, from being ready to being done."""
    spare: bool
    """It was done in time that no live audio needed."""


class Scheduler:
    """A chunk waits for others until its deadline, which is `patience()` seconds after it came.

    The ends of streams go first. Audio that is ahead of the clock gets the time that is left, up
    to `spare_share()` of all the time, so that it starves no other thread's streams either.
    """

    def __init__(
        self,
        batch_size: int,
        patience: Callable[[], float],
        on_turn: Callable[[Turn], None],
        spare_share: Callable[[], float] = lambda: 1.0,
    ) -> None:
        self._batch_size, self._patience, self._on_turn = batch_size, patience, on_turn
        self._spare_share, self._spare_began, self._spare_seconds = spare_share, 0.0, 0.0
        self._loop = asyncio.get_running_loop()
        self._changed = threading.Condition()
        self._due: Batch = {}
        self._spare: Batch = {}
        self._stopped = False
        self.ahead: set[Session] = set()
        self._final_model = ThreadPoolExecutor(1, "final-model")
        self._thread = threading.Thread(target=self._run, name="scheduler", daemon=True)
        self._thread.start()

    def offer(self, session: Session) -> None:
        """Call it from any thread, when a session has more audio or its end."""
        if not session.needs_turn():
            return
        with self._changed:
            if not session.needs_turn():
                return
            session.held = True
            if session.source.is_ahead():
                self.ahead.add(session)
                self._spare[session] = time.monotonic()
            else:
                self.ahead.discard(session)
                self._due[session] = time.monotonic()
                if 1 < len(self._due) < self._batch_size:
                    return  # The thread already waits for an earlier deadline.
            self._changed.notify()

    def drop(self, session: Session) -> None:
        with self._changed:
            session.closed = True
            self.ahead.discard(session)
            self._due.pop(session, None)
            self._spare.pop(session, None)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.join()
        self._final_model.shutdown(cancel_futures=True)

    def _run(self) -> None:
        while not self._stopped:
            self._take_turn(*self._next_batch())

    def _next_batch(self) -> tuple[Batch, bool]:
        with self._changed:
            while not self._stopped:
                due, left = self._due, None
                if due:
                    left = next(iter(due.values())) + self._patience() - time.monotonic()
                    if left <= 0 or len(due) >= self._batch_size:
                        chosen = sorted(due, key=lambda session: not session.source.ended)
                        return {s: due.pop(s) for s in chosen[: self._batch_size]}, False
                if self._spare:
                    if (rest := self._rest_left()) <= 0:
                        self._spare_began, self._spare_seconds = time.monotonic(), 0.0
                        chosen = list(islice(self._spare, self._batch_size))
                        return {session: self._spare.pop(session) for session in chosen}, True
                    left = min(rest, left or REST_SECONDS, REST_SECONDS)
                self._changed.wait(left)
            return {}, True

    def _rest_left(self) -> float:
        if (share := self._spare_share()) >= 1:
            return 0.0
        return self._spare_began + self._spare_seconds / share - time.monotonic()

    def _take_turn(self, batch: Batch, spare: bool) -> None:
        started, audio, was_open = time.monotonic(), 0.0, _open_seconds(batch)
        groups: dict[Recognizer, list[Session]] = {}
        for session in batch:
            before = session.source.taken
            with self._failing([session]):
                session.take_audio()
                groups.setdefault(session.recognizer, []).append(session)
            audio += session.source.taken - before
        for recognizer, sessions in groups.items():
            drafts: list[Draft] = []
            with self._failing(sessions):
                recognizer.step([session.stream for session in sessions], drafts)
            if recognizer.final and drafts:
                closing = {draft.stream for draft in drafts}
                waiting = [session for session in sessions if session.stream in closing]
                self._final_model.submit(self._revise, waiting, drafts, spare)
                sessions, drafts = [s for s in sessions if s.stream not in closing], []
            self._finish(sessions, drafts)
        now, opened = time.monotonic(), _open_seconds(batch) - was_open
        delays = [now - since for since in batch.values()]
        self._count(Turn(len(batch), now - started, audio, opened, delays, spare))

    def _revise(self, sessions: Sequence[Session], drafts: Sequence[Draft], spare: bool) -> None:
        """These sessions stay held meanwhile, so their messages keep their order."""
        started = time.monotonic()
        self._finish(sessions, drafts)
        self._count(Turn(0, time.monotonic() - started, 0.0, 0.0, [], spare))

    def _count(self, turn: Turn) -> None:
        if turn.spare:
            self._spare_seconds += turn.seconds
        self._on_turn(turn)

    def _finish(self, sessions: Sequence[Session], drafts: Sequence[Draft]) -> None:
        with self._failing(sessions):
            if drafts:
                sessions[0].recognizer.deliver(drafts)
            reports = [(session, session.report()) for session in sessions if not session.closed]
            self._post([(session, update) for session, update in reports if update])
        for session in sessions:
            session.held = False
            self.offer(session)

    @contextmanager
    def _failing(self, sessions: Sequence[Session]) -> Iterator[None]:
        """Whatever goes wrong ends these sessions, and no others."""
        try:
            yield
        except HarkenError as error:
            self._post([(s, s.failure(code_of(error), str(error))) for s in sessions])
        except Exception:
            logger.exception("decoding failed")
            self._post([(s, s.failure("server_error", "decoding failed")) for s in sessions])

    def _post(self, updates: Sequence[tuple[Session, Update]]) -> None:
        if updates:
            self._loop.call_soon_threadsafe(_hand_over, updates)


def _open_seconds(batch: Batch) -> float:
    return sum(session.stream.open_seconds for session in batch)


def _hand_over(updates: Sequence[tuple[Session, Update]]) -> None:
    for session, update in updates:
        session.updates.put_nowait(update)
