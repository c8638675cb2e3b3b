"""Writes audio files, and the text files around them, for tests."""

import json

import av
import numpy as np


def tone(rate, seconds=1.0, hertz=440):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)).astype("f4")


def write_audio(path, samples, rate, codec="pcm_s16le"):
    """`samples` is (time,) or (channels, time)."""
    samples = np.ascontiguousarray(np.atleast_2d(samples), np.float32)
    layout = "mono" if len(samples) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def write(path, text="", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def lay_out(folder, files):
    """`files` maps names to text. Readers do not open audio, so it may be empty."""
    for name, text in files.items():
        write(folder / name, text)
    return folder


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def values(utterances, names):
    return [tuple(getattr(u, name) for name in names.split()) for u in utterances]
