"""Samples as the bytes of a compressed file."""

import io
from typing import Literal

import av
import numpy as np

from harken.audio.samples import Samples

MP3_BIT_RATE = 32000


def encode(samples: Samples, rate: int, format_name: Literal["flac", "mp3"]) -> bytes:
    """In 16 bits, so that FLAC gives back exactly what came from a 16-bit file."""
    pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(file := io.BytesIO(), "w", format_name) as container:
        stream = container.add_stream(format_name, rate, layout="mono")
        if format_name == "mp3":
            stream.cctx.bit_rate = MP3_BIT_RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()
