"""The decoding options, for the Python API and the command line alike."""

from typing import Literal

from pydantic import Field

from harken.settings import Settings
from harken.text.normaliser import Language

Method = Literal["ctc-greedy", "ctc-beam", "rescore", "attention", "rnnt-greedy", "rnnt-beam"]

LIVE_CHUNK_MS = 640


class DecodingOptions(Settings):
    """An option that is not given takes the model's own default, or else the one here."""

    method: Method | None = None
    """How to search. The default is the best method that the model has."""
    chunk_ms: int | None = Field(None, ge=0, le=60_000)
    """Audio per step, rounded to frames. 0 is full context. Default: 0 for files, 640 live."""
    left_context_ms: int = Field(2560, ge=0, le=600_000)
    """How much earlier audio a chunk attends to."""
    beam: int = Field(10, ge=1, le=256)
    """Hypotheses that a beam search keeps."""
    ctc_weight: float = Field(0.5, ge=0)
    """In rescoring, the weight of the first pass beside the attention decoders."""
    reverse_weight: float = Field(0.3, ge=0, le=1)
    """In rescoring, the right-to-left decoder's share."""
    joint_ctc_weight: float = Field(0.5, ge=0, lt=1)
    """In attention search, the share of CTC prefix scores, if the model has a CTC head."""
    length_exponent: float = Field(0.0, ge=0, le=2)
    """In attention search, scores are divided by the length to this power."""
    coverage_weight: float = Field(0.0, ge=0)
    """In attention search, the reward for a token that attends to new frames."""
    max_tokens_per_second: float = Field(30, gt=0, le=200)
    """In attention search, the limit on the length of the text."""
    window_ms: int = Field(0, ge=0)
    """How far a speller looks past its last alignment (a quarter as far back). 0 is no limit."""
    blank_penalty: float = 0.0
    """Taken off the transducer's blank log-probability. More gives fewer deletions."""
    max_symbols: int = Field(3, ge=1, le=100)
    """The most labels that the transducer emits on one frame."""
    language: Language | None = None
    """A code such as en or de, for a model of many languages. By default it is detected."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads for the network. The default is one per core."""
