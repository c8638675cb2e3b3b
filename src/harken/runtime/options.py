"""The decoding options, for the Python API and the command line alike."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from harken.runtime.search_options import FileName, SearchOptions

LIVE_CHUNK_MS = 640
LIVE_ENDPOINT_MS, FILE_ENDPOINT_MS = 1000, 2000


class DecodingOptions(SearchOptions):
    """An option that is not given takes the model's own default, or else the one here."""

    chunk_ms: int | None = Field(None, ge=0, le=60_000)
    """Audio per step, rounded to frames. 0 is full context. Default: 0 for files, 640 live."""
    left_context_ms: int = Field(2560, ge=0, le=600_000)
    """How much earlier audio a chunk attends to."""
    endpoint_ms: int | None = Field(None, ge=100, le=60_000)
    """A segment ends after this long without a word. Default: 1000; 2000 for whole files."""
    max_segment_ms: int | None = Field(None, ge=1000, le=120_000)
    """The longest segment. The default follows the model's longest training utterance."""
    vad: bool = True
    """Skip silence and noise, by voice activity detection."""
    n_best: int = Field(1, ge=1, le=256)
    """How many texts to give for each segment, with their scores. A greedy search has one."""
    written_form: bool = False
    """Write numbers in digits, as in 25%, in English and Chinese final text."""
    final_model: FileName | None = None
    """A second model, such as openai/whisper-base, that gives each segment's final text."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads for the network. The default is one per core."""

    def over(self, defaults: Mapping[str, Any]) -> Self:
        # Only the user names a second model, since that may mean a download.
        options = super().over({k: v for k, v in defaults.items() if k != "final_model"})
        if options.beam < options.n_best and "beam" not in self.model_fields_set:
            return options.model_copy(update={"beam": options.n_best})
        return options
