"""The decoding options, for the Python API and the command line alike."""

from pydantic import Field

from harken.runtime.search_options import SearchOptions

LIVE_CHUNK_MS = 640


class DecodingOptions(SearchOptions):
    """An option that is not given takes the model's own default, or else the one here."""

    chunk_ms: int | None = Field(None, ge=0, le=60_000)
    """Audio per step, rounded to frames. 0 is full context. Default: 0 for files, 640 live."""
    left_context_ms: int = Field(2560, ge=0, le=600_000)
    """How much earlier audio a chunk attends to."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads for the network. The default is one per core."""
