"""The bundled model beside pocketsphinx and whisper-base, on one thread.

    bundled.py DATA [--speakers 251 1462 ...]

Live systems get packets of 80 ms. RTF counts CPU time from samples to text. The time to the first
word is the median wait, from the start of an utterance that arrives in real time, until there is
any text. It includes the utterance's leading silence. pocketsphinx is left out unless installed.
"""

import argparse
import statistics
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from live_load import RATE, cpu_name

import harken
from harken.api import ready_folder
from harken.corpora import read_split
from harken.metrics import ErrorCounts
from harken.text.normaliser import TextNormaliser

PACKET = RATE * 80 // 1000


def megabytes(files) -> float:
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def packets(samples):
    """Each with the time at which it has arrived."""
    for first in range(0, len(samples), PACKET):
        packet = samples[first : first + PACKET]
        yield (first + len(packet)) / RATE, packet


class Sphinx:
    def __init__(self) -> None:
        import pocketsphinx

        self._decoder = pocketsphinx.Decoder(loglevel="FATAL")
        files = [Path(self._decoder.config[key]) for key in ("lm", "dict")]
        self.size = megabytes([*files, *Path(self._decoder.config["hmm"]).iterdir()])

    def __call__(self, samples):
        """Yields the audio's time and the text so far; the last text is the final one."""
        decoder, heard = self._decoder, None
        decoder.start_utt()
        for seconds, packet in packets(samples):
            decoder.process_raw((32767 * packet).astype(np.int16).tobytes())
            heard = heard or getattr(decoder.hyp(), "hypstr", "")
            yield seconds, heard
        decoder.end_utt()
        yield len(samples) / RATE, getattr(decoder.hyp(), "hypstr", "")


class Harken:
    def __init__(self, model: Path | None = None, **options) -> None:
        self._recognizer = harken.load(model, threads=1, **options)
        self._live, unused = bool(options.get("chunk_ms")), ".lm" if options.get("lm") else None
        self.size = megabytes(f for f in ready_folder(model).iterdir() if f.suffix != unused)

    def __call__(self, samples):
        if not self._live:
            yield len(samples) / RATE, self._recognizer.transcribe(samples, RATE).text
            return
        stream = self._recognizer.open_stream()
        for seconds, packet in packets(samples):
            stream.accept(packet, RATE)
            while self._recognizer.step([stream]):
                yield seconds, stream.result().text
        stream.end()
        while self._recognizer.step([stream]):
            pass
        yield len(samples) / RATE, stream.result().text


def listen(system, samples) -> tuple[str, float, float | None]:
    """The final text, the CPU seconds, and when there was first any text."""
    started = last = time.process_time()
    clock, first, text = 0.0, None, ""
    for seconds, text in system(samples):
        now = time.process_time()
        clock, last = max(clock, seconds) + now - last, now
        first = clock if text and first is None else first
    return text, last - started, first


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--speakers", nargs="+")
    arguments = parser.parse_args()
    utterances = [
        utterance
        for utterance in read_split(arguments.data, "test", "dev")
        if not arguments.speakers or utterance.speaker in arguments.speakers
    ]
    audio = [utterance.clip.read(RATE) for utterance in utterances]
    normalise = TextNormaliser.for_corpus(utterance.txt for utterance in utterances)
    systems = {"pocketsphinx, live": Sphinx} if find_spec("pocketsphinx") else {}
    systems |= {
        "whisper-base, whole": lambda: Harken(Path("openai/whisper-base"), language="en"),
        "bundled, no n-gram, whole": lambda: Harken(lm="none"),
        "bundled, no n-gram, 640 ms": lambda: Harken(lm="none", chunk_ms=640),
        "bundled, whole": Harken,
        "bundled, 640 ms": lambda: Harken(chunk_ms=640),
    }
    total = sum(map(len, audio)) / RATE
    print(f"{cpu_name()}; {len(audio)} utterances, {total / 60:.0f} minutes\n")
    print("| system | WER % | size MB | RTF | first word s |\n" + "| --- " * 5 + "|", flush=True)
    for name, load in systems.items():
        system, counts = load(), ErrorCounts()
        listen(system, audio[0])
        texts, seconds, firsts = zip(*(listen(system, samples) for samples in audio), strict=True)
        for utterance, text in zip(utterances, texts, strict=True):
            counts.add(normalise(utterance.txt), normalise(text))
        first = statistics.median(wait for wait in firsts if wait is not None)
        cells = f"{counts.wer:.2f} | {system.size:.1f} | {sum(seconds) / total:.4f} | {first:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
