"""What `breadth.py` gives each feature, and what the plainest code takes to read the same."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from breadth_interfaces import PACKET_BYTES
from live_load import RATE
from websockets.asyncio.client import connect

from harken.manifest import write_manifest

SECONDS, UTTERANCES, LINES, HOTWORDS = 30, 20, 2000, 500


class Input(NamedTuple):
    scale: int
    recording: Path
    raw: Path
    transcript: Path
    manifest: Path
    text: Path
    hotwords: Path
    clips: list[Path]


def make_input(utterances: list, lines: list[str], scale: int, stem: Path) -> Input:
    """One recording of as many utterances as fill its time, and a list of separate ones."""
    clips, texts = [], []
    for utterance in utterances:
        if sum(map(len, clips)) < scale * SECONDS * RATE:
            clips.append(utterance.clip.read(RATE))
            texts.append(utterance.txt)
    samples = (np.concatenate(clips) * 32767).astype("<i2")
    files = [stem.with_suffix(s) for s in (".mp3", ".raw", ".txt", ".jsonl", ".prose", ".hot")]
    listed = utterances[: scale * UTTERANCES]
    made = Input(scale, *files, [utterance.wav for utterance in listed])
    with av.open(made.recording, "w") as container:
        stream = container.add_stream("mp3", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode()])
    samples.tofile(made.raw)
    made.transcript.write_text("\n".join(texts), encoding="utf-8")
    write_manifest(made.manifest, listed)
    made.text.write_text(prose := "\n".join(lines[: scale * LINES]), encoding="utf-8")
    words = Counter(word for word in prose.split() if word.isascii() and word.isalpha())
    rarest = [word for word, _ in words.most_common()[-scale * HOTWORDS :]]
    made.hotwords.write_text("\n".join(rarest), encoding="utf-8")
    return made


def cpu_time(work: Callable[..., object], *arguments) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def decode_audio(*paths: Path) -> None:
    for path in paths:
        with av.open(path) as container:
            for frame in container.decode(audio=0):
                frame.to_ndarray()


def count_ngrams(text: Path) -> Counter:
    words = text.read_text("utf-8").lower().split()
    return Counter(tuple(words[n : n + size]) for size in range(1, 5) for n in range(len(words)))


def play(url: str, raw: Path, streams: int, seconds: int) -> None:
    """In real time, without reading the replies."""
    data = raw.read_bytes()[: 2 * RATE * seconds]

    async def call(number: int) -> None:
        await asyncio.sleep(number / streams)
        async with connect(url, compression=None, proxy=None, max_queue=None) as socket:
            await socket.send(json.dumps({"signal": "start", "continuous_decoding": True}))
            for start in range(0, len(data), PACKET_BYTES):
                await asyncio.sleep(PACKET_BYTES / 2 / RATE)
                await socket.send(data[start : start + PACKET_BYTES])

    async def everyone() -> None:
        await asyncio.gather(*map(call, range(streams)))

    asyncio.run(everyone())
