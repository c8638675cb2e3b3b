"""One WebSocket connection, from its `start` to its `speech_end`."""

import asyncio
import logging
import time
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from harken.errors import HarkenError
from harken.server import wenet_messages as messages
from harken.server.options import MEGABYTE
from harken.server.refusal import Code, Refusal, code_of, idle
from harken.server.scheduler import Scheduler
from harken.server.service import POLL_SECONDS, Service
from harken.server.session import Session, Update
from harken.server.sources import ClientAudio

logger = logging.getLogger(__name__)

# WeNet's rule: a stream of one utterance ends if nothing is said for so long.
NO_SPEECH_SECONDS = 5.0
# After an endpoint, the client gets time to see `speech_end` before its frames meet a closed door.
LINGER_SECONDS = 2.0


class Conversation:
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self._socket, self._service, self._limits = socket, service, service.limits
        self._heard_at = time.monotonic()
        self._client_done = asyncio.Event()
        self._gone = False

    async def run(self) -> None:
        self._service.connections += 1
        try:
            with suppress(WebSocketDisconnect):
                await self._socket.accept()
                try:
                    await self._transcribe()
                except HarkenError as error:
                    await self._refuse(code_of(error), str(error))
                except WebSocketDisconnect:
                    return
                except Exception:
                    logger.exception("a stream failed")
                    await self._refuse("server_error", "the server failed")
                await self._send(None)
        finally:
            self._service.connections -= 1

    async def _refuse(self, code: Code, message: str) -> None:
        self._service.metrics.refusals.labels(code).inc()
        await self._send(messages.failed(code, message))

    async def _transcribe(self) -> None:
        if self._service.connections > (most := self._limits.max_streams):
            with suppress(TimeoutError):  # A client reads its first reply only after its `start`.
                await asyncio.wait_for(self._socket.receive(), LINGER_SECONDS)
            raise Refusal("busy", f"the server is full, with {most} connections; try again")
        start = await self._read_start()
        audio, listening = ClientAudio(start.encoding, start.sample_rate), None
        try:
            async with self._service.live_session(start, audio) as (session, scheduler):
                pieces = session.stream.pieces
                if pieces.plan.has_partials and not start.continuous_decoding:
                    session.report_at = NO_SPEECH_SECONDS
                left_out = pieces.hotwords.unspellable if pieces.hotwords else ()
                await self._send(messages.server_ready(left_out))
                listening = asyncio.create_task(self._listen(session, audio, scheduler))
                await self._answer(session, audio, start.continuous_decoding)
            if not self._client_done.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._client_done.wait(), LINGER_SECONDS)
        finally:
            if listening:
                listening.cancel()

    async def _read_start(self) -> messages.Start:
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                frame = await self._socket.receive()
        except TimeoutError:
            raise idle(self._limits.idle_seconds) from None
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text = frame.get("text")
        if text is None or (start := messages.read_signal(text, self._limits)) is None:
            raise HarkenError('send {"signal": "start"} first')
        self._heard_at = time.monotonic()
        return start

    async def _listen(self, session: Session, audio: ClientAudio, scheduler: Scheduler) -> None:
        """It reads on after the end, so that no work is done for a client that has left."""
        most_bytes = self._limits.max_frame_mb * MEGABYTE
        try:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                if audio.ended:
                    continue
                self._heard_at = time.monotonic()
                if (text := frame.get("text")) is not None:
                    if messages.read_signal(text, self._limits) is not None:
                        raise HarkenError("this stream has started; connect again for another")
                    audio.ended = True
                    self._client_done.set()
                elif not session.closed:
                    audio.buffer += frame.pop("bytes")
                scheduler.offer(session)
                if len(audio.buffer) > MEGABYTE:
                    self._service.check_buffers()
                while len(audio.buffer) > most_bytes and not session.closed:
                    await asyncio.sleep(POLL_SECONDS)
            self._gone = True
            session.updates.put_nowait(Update())
        except HarkenError as error:
            session.updates.put_nowait(session.failure(code_of(error), str(error)))
        self._client_done.set()

    async def _answer(self, session: Session, audio: ClientAudio, continuous: bool) -> None:
        spoken, give_up_at = False, session.report_at
        while True:
            segments, partial, position, finished, _ = await self._next_update(session)
            for segment in segments if continuous else segments[:1]:
                await self._send(messages.final_result(segment, position))
            spoken = spoken or bool(partial)
            if finished or (segments and not continuous) or (not spoken and position >= give_up_at):
                break
            if partial is not None and (not partial or session.updates.empty()):
                await self._send(messages.partial_result(partial, position))
        if not segments:
            await self._send(messages.final_result(None, position))
        await self._send(messages.speech_end(finished and audio.interrupted))
        if finished and self._client_done.is_set() and not audio.is_ahead():
            self._service.metrics.final.observe(time.monotonic() - self._heard_at)

    async def _next_update(self, session: Session) -> Update:
        patience = self._limits.idle_seconds
        while True:
            try:
                async with asyncio.timeout(self._heard_at + patience - time.monotonic()):
                    update = await session.updates.get()
            except TimeoutError:
                if time.monotonic() < self._heard_at + patience:
                    continue
                if not session.held and not session.source.ended:
                    raise idle(patience) from None
                self._heard_at = time.monotonic()  # It is the client that waits.
                continue
            if self._gone:
                raise WebSocketDisconnect
            if update.problem:
                raise Refusal(*update.problem)
            return update

    async def _send(self, text: str | None) -> None:
        """None closes the connection."""
        if self._gone:
            raise WebSocketDisconnect
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                await (self._socket.close() if text is None else self._socket.send_text(text))
        except TimeoutError:
            self._service.metrics.refusals.labels("idle").inc()
            raise WebSocketDisconnect from None
        except RuntimeError:  # uvicorn has closed it, over a frame that broke the protocol.
            raise WebSocketDisconnect from None
