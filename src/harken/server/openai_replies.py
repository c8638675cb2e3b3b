"""Results and errors in the shapes of OpenAI's API."""

import json
import math
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import asdict
from statistics import fmean
from typing import Literal

from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse

from harken.runtime.result import Result, Segment, join_texts
from harken.runtime.subtitles import cues_of, format_cues
from harken.server.refusal import STATUSES, Refusal
from harken.text.language import NAMES

Format = Literal["json", "text", "srt", "vtt", "verbose_json"]
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    500: {"Connection": "close"},  # uvicorn closes it after an exception, and does not say so.
    503: {"Retry-After": "1"},
}


def error_reply(
    status: int, code: str | None, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    return JSONResponse(_error(status, code, message), status, headers or HEADERS.get(status))


def events_reply(segments: AsyncIterator[Segment]) -> Response:
    """Server-sent events: one for each segment as it is decoded, and then the whole text."""
    lines = (f"data: {json.dumps(event)}\n\n" async for event in _events(segments))
    # Without this header, nginx holds them back until its buffer is full.
    return StreamingResponse(lines, 200, {"X-Accel-Buffering": "no"}, "text/event-stream")


def transcript_reply(result: Result, format: Format, language: str) -> Response:
    if format == "text":
        return PlainTextResponse(result.text + "\n")
    if format == "srt" or format == "vtt":
        return PlainTextResponse(format_cues(cues_of(result.segments), format))
    usage = {"type": "duration", "seconds": math.ceil(result.duration)}
    reply: dict[str, object] = {"text": result.text, "usage": usage}
    if format == "verbose_json":
        reply |= {
            "task": "transcribe",
            "language": NAMES.get(language, language).lower(),
            "duration": result.duration,
            "segments": [_segment(*numbered) for numbered in enumerate(result.segments)],
            "words": list(map(asdict, result.words)),
        }
    return JSONResponse(reply)


def _error(status: int, code: str | None, message: str) -> dict[str, object]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


async def _events(segments: AsyncIterator[Segment]) -> AsyncIterator[dict[str, object]]:
    text = ""
    try:
        async for segment in segments:
            sent, text = len(text), join_texts([text, segment.text])
            yield {"type": "transcript.text.delta", "delta": text[sent:]}
    except Refusal as refusal:
        yield _error(STATUSES[refusal.code], refusal.code, str(refusal))
    else:
        yield {"type": "transcript.text.done", "text": text}


def _segment(number: int, segment: Segment) -> dict[str, object]:
    text = segment.text.encode()
    return {
        "id": number,
        "seek": round(100 * segment.span[0]),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": [int(token.unit) for token in segment.tokens],
        "temperature": 0.0,
        "avg_logprob": fmean(math.log(max(word.confidence, 1e-4)) for word in segment.words),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "no_speech_prob": 0.0,  # What is not judged to be speech gives no segment.
    }
