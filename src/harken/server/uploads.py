"""`POST /v1/audio/transcriptions`"""

import asyncio
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from pydantic import ConfigDict
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message

from harken.audio import Clip
from harken.errors import HarkenError
from harken.runtime.checks import languages_of
from harken.runtime.result import Result, Segment
from harken.server.choices import Choices
from harken.server.openai_replies import Format, transcript_reply
from harken.server.options import MEGABYTE, Limits
from harken.server.refusal import Refusal, code_of
from harken.server.service import Service
from harken.server.session import Session
from harken.server.sources import UploadedAudio, check_duration
from harken.text.language import OTHER

# Beside the hotwords, of which each is a field.
OTHER_FIELDS, FIELD_BYTES = 100, 16_384


class Fields(Choices):
    model_config = ConfigDict(strict=False)

    response_format: Format = "json"
    stream: bool = False


async def transcribe_upload(request: Request, service: Service) -> Response:
    limits = service.limits
    most_fields = limits.max_hotwords + OTHER_FIELDS
    with service.upload_place(), TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, most_seconds = Path(folder) / "upload", 60 * limits.max_upload_minutes
        try:
            async with _limited(request, limits).form(
                max_files=1, max_fields=most_fields, max_part_size=FIELD_BYTES
            ) as form:
                fields = _fields(form)
                if not isinstance(file := form.get("file"), UploadFile):
                    raise HarkenError("send the audio as `file`, in a multipart form")
                await asyncio.to_thread(_store, file.file, path, most_seconds)
            audio = UploadedAudio(Clip(path), most_seconds)
            async with service.upload_session(fields, audio) as session:
                result = await _result(session, request)
        except HarkenError as error:
            raise Refusal(code_of(error), str(error).replace(str(path), "file")) from None
    known = languages_of(service.recognizer.backend)
    language = session.recognizer.options.language or (known[0] if len(known) == 1 else OTHER)
    return await asyncio.to_thread(transcript_reply, result, fields.response_format, language)


def _limited(request: Request, limits: Limits) -> Request:
    """The same request, which is refused as soon as its body is too large or stalls."""
    size = 0

    def check(size: int) -> None:
        if size > limits.max_upload_mb * MEGABYTE:
            raise Refusal("too_large", f"the upload is larger than {limits.max_upload_mb:g} MB")

    async def receive() -> Message:
        nonlocal size
        try:
            message = await asyncio.wait_for(request.receive(), limits.idle_seconds)
        except TimeoutError:
            raise Refusal("idle", f"nothing came for {limits.idle_seconds:g} s") from None
        check(size := size + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _fields(form: FormData) -> Fields:
    values: dict[str, object] = {name: value for name, value in form.items() if value != ""}
    values["hotwords"] = form.getlist("keywords[]") + form.getlist("keywords")
    if (fields := Fields.parse(values, "form")).stream:
        raise HarkenError("stream=true is not supported; for live text, use the WebSocket at /")
    return fields


def _store(upload: BinaryIO, path: Path, most_seconds: float) -> None:
    """The client's name for the file is never used: only its content says what it is."""
    with path.open("wb") as file:
        shutil.copyfileobj(upload, file)
    check_duration(Clip(path, end=most_seconds + 1).seconds(), most_seconds)


async def _result(session: Session, request: Request) -> Result:
    leaving = asyncio.ensure_future(request.receive())  # After the body, only that can come.
    collecting = asyncio.ensure_future(_segments(session))
    try:
        await asyncio.wait([leaving, collecting], return_when=asyncio.FIRST_COMPLETED)
        if not collecting.done():
            raise ClientDisconnect
        return Result(collecting.result(), session.stream.duration, True)
    finally:
        leaving.cancel()
        collecting.cancel()


async def _segments(session: Session) -> list[Segment]:
    segments: list[Segment] = []
    while True:
        update = await session.updates.get()
        if update.problem:
            raise Refusal(*update.problem)
        segments += update.segments
        if update.finished:
            return segments
