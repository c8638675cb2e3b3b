"""What a client may choose for its own stream, and the streams that are opened for that."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from pydantic import ConfigDict, Field

from harken.runtime.checks import languages_of
from harken.runtime.recognizer import Recognizer
from harken.runtime.search_options import FILE_OPTIONS, Method
from harken.runtime.stream import Stream
from harken.server.refusal import Refusal
from harken.server.warming import warm_up
from harken.settings import Settings
from harken.text.normaliser import Language

KEPT_RECOGNIZERS = 16


class Choices(Settings):
    """What is left out is the server's own option."""

    model_config = ConfigDict(extra="ignore", strict=True)

    nbest: int | None = Field(None, ge=1)
    chunk_ms: int | None = Field(None, ge=0, le=60_000)
    method: Method | None = None
    language: Language | None = None
    speaker: str | None = None
    # Never a string, which would name one of the server's files.
    hotwords: list[str] | dict[str, float] | None = None


class Opener:
    def __init__(self, recognizer: Recognizer, most_hotwords: int) -> None:
        self._recognizer, self._most_hotwords = recognizer, most_hotwords
        self._variant = lru_cache(KEPT_RECOGNIZERS)(self._build)
        self._thread = ThreadPoolExecutor(1, "opener")

    async def open(self, choices: Choices, live: bool) -> tuple[Recognizer, Stream]:
        if len(choices.hotwords or ()) > self._most_hotwords:
            raise Refusal("too_large", f"more than {self._most_hotwords:,} hotwords")
        if choices.hotwords or choices.method or choices.language:  # These can take a while.
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._thread, self._open, choices, live)
        return self._open(choices, live)

    def _open(self, choices: Choices, live: bool) -> tuple[Recognizer, Stream]:
        recognizer = self._recognizer
        method = None if choices.method == recognizer.method else choices.method
        is_only_one = (choices.language,) == languages_of(recognizer.backend)
        language = None if is_only_one else choices.language
        if method or language:
            recognizer = self._variant(method, language)
        stream = recognizer.open_stream(
            choices.speaker,
            choices.hotwords or None,
            chunk_ms=choices.chunk_ms,
            n_best=choices.nbest,
            live=live,
        )
        return recognizer, stream

    def _build(self, method: Method | None, language: str | None) -> Recognizer:
        changes: dict[str, object] = {"language": language} if language else {}
        if method is None:
            return self._recognizer.with_options(**changes)
        if method.endswith("greedy"):  # It cannot use the server's language model or hotwords.
            changes |= dict.fromkeys(FILE_OPTIONS)
        recognizer = self._recognizer.with_options(method=method, **changes)
        warm_up(recognizer)
        return recognizer
