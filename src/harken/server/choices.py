"""What a client may choose for its own stream, and the streams that are opened for that."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, Self

from pydantic import ConfigDict, Field

from harken.runtime.checks import languages_of
from harken.runtime.method_table import Method
from harken.runtime.recognizer import Recognizer
from harken.runtime.search_options import FILE_OPTIONS
from harken.runtime.stream import Stream
from harken.server.options import Limits
from harken.server.refusal import Refusal
from harken.server.warming import warm_up
from harken.settings import Settings
from harken.text.language import OTHER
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

    @classmethod
    def read(cls, values: dict[str, Any], source: str, limits: Limits) -> Self:
        """The hotwords are counted first, since describing a million wrong ones takes seconds."""
        hotwords = values.get("hotwords")
        if isinstance(hotwords, list | dict) and len(hotwords) > limits.max_hotwords:
            raise Refusal("too_large", f"more than {limits.max_hotwords:,} hotwords")
        return cls.parse(values, source)


class Opener:
    """Building a search and compiling hotwords can take a while, so each has its own thread."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._variant = lru_cache(KEPT_RECOGNIZERS)(self._build)
        self._builder = ThreadPoolExecutor(1, "searches")
        self._compiler = ThreadPoolExecutor(1, "hotwords")

    async def open(self, choices: Choices, live: bool) -> tuple[Recognizer, Stream]:
        recognizer, loop = self._recognizer, asyncio.get_running_loop()
        method = None if choices.method == recognizer.method else choices.method
        language = choices.language if self._changes_language(choices.language) else None
        if method or language:
            recognizer = await loop.run_in_executor(self._builder, self._variant, method, language)
        opening = partial(
            recognizer.open_stream,
            choices.speaker,
            chunk_ms=choices.chunk_ms,
            n_best=choices.nbest,
            live=live,
        )
        if not choices.hotwords:
            return recognizer, opening()
        return recognizer, await loop.run_in_executor(self._compiler, opening, choices.hotwords)

    def _changes_language(self, language: str | None) -> bool:
        """Streams share a batch only if they share a recognizer."""
        own = self._recognizer
        is_moot = languages_of(own.backend) in [(language,), (OTHER,)]
        return not is_moot and language != own.options.language

    def _build(self, method: Method | None, language: str | None) -> Recognizer:
        changes: dict[str, object] = {"language": language} if language else {}
        if method is None:
            return self._recognizer.with_options(**changes)
        if method.endswith("greedy"):  # It cannot use the server's language model or hotwords.
            changes |= dict.fromkeys(FILE_OPTIONS)
        recognizer = self._recognizer.with_options(method=method, **changes)
        warm_up(recognizer)
        return recognizer
