"""`POST /v1/audio/transcriptions`"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from harken.errors import HarkenError
from harken.runtime.checks import languages_of
from harken.runtime.result import Result, Segment
from harken.server.openai_form import Fields, receive_form
from harken.server.openai_replies import events_reply, transcript_reply
from harken.server.refusal import Refusal, code_of
from harken.server.service import Service
from harken.server.session import Session
from harken.server.sources import UploadedAudio
from harken.text.language import OTHER


@dataclass(frozen=True)
class Uploads:
    """It sends its reply itself, so that an upload keeps its file and its place until then."""

    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, limits = self.service, self.service.limits
        async with service.upload_place(), _temporary_file() as path:
            async with service.upload_arriving():
                fields = await receive_form(Request(scope, receive), limits, path)
                audio = await asyncio.to_thread(UploadedAudio, path, 60 * limits.max_upload_minutes)
            async with service.upload_session(fields, audio) as session:
                segments = _segments(session, path)
                if fields.stream:
                    reply = events_reply(segments)
                else:
                    reply = await _whole_reply(await _collected(segments, receive), session, fields)
                await reply(scope, receive, send)


@asynccontextmanager
async def _temporary_file() -> AsyncIterator[Path]:
    try:
        folder = TemporaryDirectory(ignore_cleanup_errors=True)
        try:
            yield (path := Path(folder.name) / "upload")
        finally:
            await asyncio.to_thread(folder.cleanup)  # Freeing a large file takes a while.
    except HarkenError as error:
        raise Refusal(code_of(error), _without(path, str(error))) from None
    except OSError as error:
        raise Refusal("busy", f"the server cannot store the upload: {error.strerror}") from None


def _without(path: Path, message: str) -> str:
    return message.replace(str(path), "file")


async def _segments(session: Session, path: Path) -> AsyncIterator[Segment]:
    while not (update := await session.updates.get()).problem:
        for segment in update.segments:
            yield segment
        if update.finished:
            return
    code, message = update.problem
    raise Refusal(code, _without(path, message))


async def _collected(segments: AsyncIterator[Segment], receive: Receive) -> list[Segment]:
    async def collect() -> list[Segment]:
        return [segment async for segment in segments]

    leaving = asyncio.ensure_future(receive())  # After the body, only that can come.
    collecting = asyncio.create_task(collect())
    try:
        await asyncio.wait([leaving, collecting], return_when=asyncio.FIRST_COMPLETED)
        if not collecting.done():
            raise ClientDisconnect
        return collecting.result()
    finally:
        leaving.cancel()
        collecting.cancel()


async def _whole_reply(segments: list[Segment], session: Session, fields: Fields) -> Response:
    known, given = languages_of(session.recognizer.backend), session.recognizer.options.language
    language = fields.language or given or (known[0] if len(known) == 1 else OTHER)
    result = Result(segments, session.stream.duration, True)
    return await asyncio.to_thread(transcript_reply, result, fields.response_format, language)
