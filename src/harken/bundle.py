"""The exported model folder: what the runtime must know to drive a model's graphs."""

from pathlib import Path
from typing import Literal, Self

from harken.settings import Settings
from harken.storage import read_versioned

FORMAT_VERSION = 1
SPEC_FILE = "model.json"
WEIGHTS_FILE = "weights.bin"
RUN_FILE = "run.json"
"""What marks a folder as a training run instead."""

BUNDLED = Path(__file__).parent / "english"
BUNDLED_NAME, BUNDLED_LM = "bundled", BUNDLED / "books.lm"

UNKNOWN_SPEAKER = -1

Precision = Literal["int8", "fp32"]


class CacheSpec(Settings):
    """One state tensor, shaped (batch, heads, frames, width). It starts as zeros."""

    heads: int
    width: int
    frames: int | None = None
    """Without a fixed length, it holds the left context."""


class EncoderSpec(Settings):
    """Lengths are in samples. Frame `t` is made of `window` samples from `t * stride` on."""

    sample_rate: int
    streams: bool
    window: int
    stride: int
    look_ahead: int
    """How much audio a chunk needs from beyond its end."""
    tail: int
    """Silence that follows every utterance, in which the model finishes the last word."""
    caches: tuple[CacheSpec, ...]
    speakers: tuple[str, ...] = ()
    """Those with a normalisation of their own. The graph takes a place in this list, or -1."""
    piece_seconds: float = 120
    """The most that one which does not stream takes at a time."""
    pads: bool = False
    """It pads every piece to the full length, and the decoder is to see those frames too."""
    restarts: bool = False
    """Its positions are absolute, so they and the left context start again at each endpoint."""

    @property
    def piece_frames(self) -> int:
        return self.frames_in(round(self.piece_seconds * self.sample_rate))

    @property
    def frame_seconds(self) -> float:
        return self.stride / self.sample_rate

    @property
    def shortest_tail(self) -> int:
        """In training. The rest is slack for audio that ends more abruptly than any did there."""
        return self.tail // 2

    def speaker_index(self, speaker: str | None) -> int:
        return self.speakers.index(speaker) if speaker in self.speakers else UNKNOWN_SPEAKER

    def frames_in(self, samples: int) -> int:
        return max((samples - self.window) // self.stride + 1, 0)

    def samples_for(self, frames: int) -> int:
        return (frames - 1) * self.stride + self.window


class ModelSpec(Settings):
    format_version: int = FORMAT_VERSION
    precision: Precision = "fp32"
    encoder: EncoderSpec
    graphs: dict[str, dict[str, tuple[int | str, ...]]]
    """The shapes of each graph's inputs, in order. Dynamic axes have names."""
    utterance_frames: int
    """The longest utterance in training, and so the widest context that the model knows."""
    monotonic: bool = False
    """The transducer moves on to the next frame after a label, as after a blank."""
    languages: tuple[str, ...] = ()
    """Those that its decoder can be prompted with, in the order of the graph's input."""
    decoding: dict[str, bool | int | float | str] = {}  # noqa: RUF012 (pydantic copies it)
    """This model's defaults for the decoding options."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.parse(read_versioned(folder / SPEC_FILE, FORMAT_VERSION), folder / SPEC_FILE)

    def save(self, folder: Path) -> None:
        (folder / SPEC_FILE).write_text(self.model_dump_json(indent=2), encoding="utf-8")


def model_folder(name: Path | None) -> Path:
    """No name stands for the English model that comes with Harken, as `bundled` does."""
    return BUNDLED if name is None or (str(name) == BUNDLED_NAME and not name.exists()) else name


def graph_file(folder: Path, graph: str) -> Path:
    return folder / f"{graph}.onnx"
