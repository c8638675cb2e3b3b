"""Reads the form of OpenAI's API, within the limits."""

import asyncio
import shutil
from pathlib import Path
from typing import BinaryIO

from pydantic import ConfigDict
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.types import Message

from harken.errors import HarkenError
from harken.server.choices import Choices
from harken.server.openai_replies import Format
from harken.server.options import MEGABYTE, Limits
from harken.server.refusal import Refusal, idle

# Beside the hotwords, of which each is a field.
OTHER_FIELDS, FIELD_BYTES = 100, 16_384


class Fields(Choices):
    model_config = ConfigDict(strict=False)

    response_format: Format = "json"
    stream: bool = False


async def receive_form(request: Request, limits: Limits, path: Path) -> Fields:
    """The file goes to `path`. The client's name for it is never used."""
    async with _limited(request, limits).form(
        max_files=1, max_fields=limits.max_hotwords + OTHER_FIELDS, max_part_size=FIELD_BYTES
    ) as form:
        if not isinstance(file := form.get("file"), UploadFile):
            raise HarkenError("send the audio as `file`, in a multipart form: curl -F file=@a.mp3")
        fields = _fields(form, limits)
        await asyncio.to_thread(_store, file.file, path)
    return fields


def _limited(request: Request, limits: Limits) -> Request:
    """The same request, which is refused as soon as its body is too large or stalls."""
    size = 0

    def check(size: int) -> None:
        if size > limits.max_upload_mb * MEGABYTE:
            raise Refusal("too_large", f"the upload is larger than {limits.max_upload_mb:g} MB")

    async def receive() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout(limits.idle_seconds):
                message = await request.receive()
        except TimeoutError:
            raise idle(limits.idle_seconds) from None
        check(size := size + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _fields(form: FormData, limits: Limits) -> Fields:
    def listed(name: str) -> list[object]:
        return [value for value in form.getlist(f"{name}[]") + form.getlist(name) if value != ""]

    values: dict[str, object] = {name: value for name, value in form.items() if value != ""}
    values["hotwords"] = listed("keywords")
    if len(languages := listed("languages")) == 1:
        values.setdefault("language", languages[0])
    fields = Fields.read(values, "form", limits)
    if fields.stream and fields.response_format not in ("json", "text"):
        raise HarkenError(f"stream=true gives only text, and not {fields.response_format}")
    return fields


def _store(upload: BinaryIO, path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(upload, file)
