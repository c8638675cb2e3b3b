"""Results and errors in the shapes of OpenAI's API."""

import math
import zlib
from dataclasses import asdict
from statistics import fmean
from typing import Literal

from starlette.responses import JSONResponse, PlainTextResponse, Response

from harken.runtime.result import Result, Segment
from harken.runtime.subtitles import cues_of, format_cues
from harken.text.language import NAMES

Format = Literal["json", "text", "srt", "vtt", "verbose_json"]
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def error_reply(status: int, code: str | None, message: str) -> Response:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    error = {"message": message, "type": kind, "param": None, "code": code}
    return JSONResponse({"error": error}, status, HEADERS.get(status))


def transcript_reply(result: Result, format: Format, language: str) -> Response:
    if format == "text":
        return PlainTextResponse(result.text + "\n")
    if format == "srt" or format == "vtt":
        return PlainTextResponse(format_cues(cues_of(result.segments), format))
    reply: dict[str, object] = {"text": result.text}
    if format == "verbose_json":
        reply |= {
            "task": "transcribe",
            "language": NAMES.get(language, language).lower(),
            "duration": result.duration,
            "segments": [_segment(*numbered) for numbered in enumerate(result.segments)],
            "words": list(map(asdict, result.words)),
        }
    return JSONResponse(reply)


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
