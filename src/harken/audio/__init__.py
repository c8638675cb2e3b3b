"""Any audio in, mono float32 samples out."""

from harken.audio.files import AudioInfo, Clip, read_pipe
from harken.audio.samples import Resampler, Samples, as_samples, resample

__all__ = ["AudioInfo", "Clip", "Resampler", "Samples", "as_samples", "read_pipe", "resample"]
