"""Small corpora, calls and faults, made of the demo's speech."""

from dataclasses import replace
from functools import cache

import numpy as np
from media import write_audio

from harken.audio import resample
from harken.cli.demo import CORPUS
from harken.manifest import Utterance, read_manifest, write_manifest

RATE = 16000


@cache
def sentence(index):
    """Samples, with a little noise and their peak at half of full scale, and their text."""
    utterance = read_manifest(CORPUS / "train.jsonl")[index]
    samples = utterance.clip.read(RATE)
    noise = np.random.default_rng(index).normal(0, 5e-4, len(samples))
    return (0.5 * samples / np.abs(samples).max() + noise).astype("f4"), utterance.txt


def spoken(folder, index, key=None, change=lambda samples: samples, rate=RATE, **fields):
    samples, txt = sentence(index)
    wav = write_audio(folder / f"{index}.wav", change(samples), rate)
    return replace(Utterance(key or f"u{index}", wav, txt, speaker=f"person {index}"), **fields)


def call(turns):
    """Two channels, with another sentence for each (channel, start)."""
    sides = np.zeros((2, round((max(start for _, start in turns) + 3) * RATE)), "f4")
    for index, (channel, start) in enumerate(turns):
        samples = sentence(index + 170 * channel)[0][: round(2.4 * RATE)]
        sides[channel, round(start * RATE) :][: len(samples)] += samples
    return sides


def planted_corpus(folder):
    """Writes manifests with one of each fault, and returns each one's (key, kind, left out)."""

    def telephone(samples):
        return resample(samples, RATE, 8000)

    good = [spoken(folder, index) for index in range(4)]
    test = [spoken(folder, 4), spoken(folder, 5, "known", speaker="person 0")]
    (folder / "junk.wav").write_bytes(b"not audio" * 100)
    copy = write_audio(folder / "copy.flac", test[0].clip.read(RATE), RATE, "flac")
    left_out = {
        "unreadable": [
            Utterance("junk", folder / "junk.wav", "yes"),
            Utterance("missing", folder / "missing.wav", "yes"),
        ],
        "silent": [spoken(folder, 6, "silent", np.zeros_like)],
        "too short": [spoken(folder, 7, "short", lambda samples: samples[8000:8400])],
        "empty text": [
            spoken(folder, 8, "empty", txt=" "),
            spoken(folder, 9, "marks", txt="[noise] ..."),
        ],
        "too much text": [spoken(folder, 10, "wordy", txt="turn on the fan " * 9)],
        "too long": [spoken(folder, 11, "long", lambda samples: np.resize(samples, 41 * RATE))],
        "duplicate key": [good[0]],
        "shared audio": [Utterance("copy", copy, test[0].txt)],
    }
    kept = {
        "clipped": [spoken(folder, 12, "clipped", lambda samples: np.clip(8 * samples, -1, 1))],
        "narrowband": [
            spoken(folder, 13, "8k", telephone, 8000),
            spoken(folder, 14, "upsampled", lambda x: resample(telephone(x), 8000, 44100), 44100),
        ],
        "rare characters": [spoken(folder, 15, "rare", txt="turn on the ж fan")],
        "ends early": [spoken(folder, 16, "cut off", end=9.0)],
    }
    planted = [
        (utterance, kind, faults is left_out)
        for faults in (left_out, kept)
        for kind, utterances in faults.items()
        for utterance in utterances
    ]
    others = [spoken(folder, 17, "u1"), replace(good[2], key="retyped", txt="something else")]
    write_manifest(folder / "train.jsonl", [*good, *(fault[0] for fault in planted), *others])
    write_manifest(folder / "test.jsonl", test)
    return [(utterance.key, kind, lost) for utterance, kind, lost in planted] + [
        ("u1-2", "duplicate key", False),
        ("retyped", "conflicting text", False),
        ("known", "shared speaker", False),
    ]
