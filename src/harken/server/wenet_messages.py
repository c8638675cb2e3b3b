"""The text frames of WeNet's WebSocket protocol."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from harken.audio.samples import MAX_RATE, MIN_RATE
from harken.errors import HarkenError
from harken.runtime.result import Segment
from harken.runtime.rewording import timed_like
from harken.runtime.words import Word
from harken.server.choices import Choices
from harken.server.options import Limits
from harken.server.refusal import Code, Refusal
from harken.server.sources import Encoding
from harken.text.scripts import WORD

LONGEST_MESSAGE = 1_000_000
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Start(Choices):
    continuous_decoding: bool = False
    sample_rate: int = Field(16000, ge=MIN_RATE, le=MAX_RATE)
    encoding: Encoding = "int16"


def read_signal(text: str, limits: Limits) -> Start | None:
    """None is the signal `end`."""
    if len(text) > LONGEST_MESSAGE:
        raise Refusal("too_large", f"a text frame has over {LONGEST_MESSAGE:,} characters")
    try:
        message = json.loads(text)
    except ValueError, RecursionError:
        message = None
    if not isinstance(message, dict) or message.get("signal") not in ("start", "end"):
        raise HarkenError('a text frame must be JSON: {"signal": "start"} or {"signal": "end"}')
    return Start.read(message, "start", limits) if message["signal"] == "start" else None


def server_ready(unspellable: Sequence[str]) -> str:
    left_out = {"unspellable_hotwords": unspellable} if unspellable else {}
    return json.dumps({"status": "ok", "type": "server_ready", **left_out})


def speech_end(interrupted: bool) -> str:
    note = {"interrupted": True} if interrupted else {}
    return json.dumps({"status": "ok", "type": "speech_end", **note})


def failed(code: Code, message: str) -> str:
    return json.dumps({"status": "failed", "message": message, "code": code})


def partial_result(text: str, position: float) -> str:
    return _result("partial_result", [{"sentence": text}], position)


def final_result(segment: Segment | None, position: float) -> str:
    if segment is None:
        return _result("final_result", [{"sentence": "", "word_pieces": []}], position)
    entries = [{"sentence": segment.text, "word_pieces": _pieces(segment.words)}]
    for text, _ in segment.alternatives[1:]:
        words = timed_like(segment, [Word(word, 0, 0, 0) for word in WORD.findall(text)])
        entries.append({"sentence": text, "word_pieces": _pieces(words)})
    return _result("final_result", entries, position)


def _pieces(words: Sequence[Word]) -> list[dict[str, object]]:
    return [
        {"word": word.word, "start": round(1000 * word.start), "end": round(1000 * word.end)}
        for word in words
    ]


def _result(kind: str, entries: Sequence[dict[str, Any]], position: float) -> str:
    """WeNet's `nbest` is a string that holds JSON."""
    heard = round(1000 * position)
    return _encode({"status": "ok", "type": kind, "nbest": _encode(entries), "audio_ms": heard})
