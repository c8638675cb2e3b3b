"""Where the server listens, who may use it, and its limits."""

from pydantic import Field

from harken.settings import Settings

MEGABYTE = 1 << 20


class Limits(Settings):
    """Each worker has its own."""

    max_load: float = Field(0.8, ge=0, le=1)
    """Refuse a live stream that would keep a worker busier than this. 0 turns the check off."""
    max_streams: int = Field(2000, ge=1)
    """WebSocket connections to each worker, whatever its load."""
    max_frame_mb: float = Field(64, gt=0)
    """The largest WebSocket frame. A stream is read no further while so much of it waits."""
    max_buffered_mb: float = Field(1024, gt=0)
    """Audio that waits to be decoded, over all of a worker's streams."""
    max_hotwords: int = Field(5000, ge=0)
    """Phrases in one stream or request."""
    max_uploads: int = Field(64, ge=0)
    """Files that each worker takes at once."""
    max_upload_mb: float = Field(512, gt=0)
    """The size of an upload."""
    max_upload_minutes: float = Field(240, gt=0)
    """The duration of an upload."""
    idle_seconds: float = Field(120, gt=0)
    """How long a client may send nothing, or leave its replies unread."""
    shutdown_seconds: int = Field(25, ge=0)
    """How long open streams and uploads get to finish after SIGTERM."""


class Access(Settings):
    api_key: str | None = None
    no_auth: bool = False
    """Anyone who can reach the server may use it."""
    origins: tuple[str, ...] = ()
    """Those of the other sites whose pages may use it."""
