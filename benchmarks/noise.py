"""Error rates with noise mixed in, and through a telephone channel.

    noise.py DATA NOISE_FOLDER MODEL... --snr 5

Each utterance gets one clip of the folder, the same for every model. The SNR is that of the powers
over the whole utterance. Give clips that no model was trained with.
"""

import argparse
from pathlib import Path

import numpy as np

import harken
from harken.audio import resample
from harken.corpora import read_split
from harken.metrics import ErrorCounts
from harken.training.noises import list_noises

RATE, TELEPHONE_RATE, MU = 16000, 8000, 255


def with_noise(speech: np.ndarray, clips: list, snr: float, rng: np.random.Generator):
    noise = np.zeros(1)
    while np.abs(noise).max() < 1e-3:  # Clips can be padded with silence.
        noise = clips[rng.integers(len(clips))].read(RATE)
        noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(speech))
    gain = np.linalg.norm(speech) / np.linalg.norm(noise) * 10 ** (-snr / 20)
    return speech + gain * noise, RATE


def by_telephone(speech: np.ndarray):
    narrow = resample(speech, RATE, TELEPHONE_RATE).clip(-1, 1)
    codes = np.rint(127 * np.log1p(MU * np.abs(narrow)) / np.log1p(MU))
    return np.sign(narrow) * ((1 + MU) ** (codes / 127) - 1) / MU, TELEPHONE_RATE


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--snr", type=float, nargs="*", default=[5])
    arguments = parser.parse_args()
    utterances, clips = read_split(arguments.data, "test", "dev"), list_noises(arguments.noise)
    clean = [utterance.clip.read(RATE) for utterance in utterances]
    cases = {"clean": [(s, RATE) for s in clean], "8 kHz mu-law": list(map(by_telephone, clean))}
    for snr in arguments.snr:
        rng = np.random.default_rng(0)
        cases[f"{snr:g} dB"] = [with_noise(speech, clips, snr, rng) for speech in clean]

    print(f"| WER % (errors) | {' | '.join(cases)} |\n" + "| --- " * (len(cases) + 1) + "|")
    for model in arguments.models:
        recognizer, cells = harken.load(model, threads=1), []
        normalise = recognizer.backend.units.normaliser
        for audio in cases.values():
            counts = ErrorCounts()
            for utterance, result in zip(
                utterances, recognizer.transcribe_many(audio), strict=True
            ):
                counts.add(normalise(utterance.txt), normalise(result.text))
            cells.append(f"{counts.wer:.2f} ({counts.word_errors})")
        print(f"| {model} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
