"""Pretrained models beside the `transformers` library and faster-whisper, on one thread.

    pretrained.py MODEL DATA [--speakers 251 1462 ...]   WER and RTF, with Harken in int8
    pretrained.py MODEL DATA --parity                    how far Harken in fp32 is from the library

All search greedily, one utterance at a time, taking turns, with Whisper told the language. RTF
counts CPU time from samples to text. faster-whisper, if it is installed, gets the same weights,
converted to int8 by its own converter.
"""

import argparse
import time
from collections import Counter, defaultdict
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from live_load import RATE, cpu_name

import harken
from harken.corpora import read_split
from harken.export.exporter import write_precisions
from harken.importers.pretrained import load_pretrained
from harken.metrics import ErrorCounts
from harken.runtime.aligner import encode_whole
from harken.text.normaliser import TextNormaliser

WHISPER_SECONDS = 30


class Library:
    def __init__(self, name: str, language: str) -> None:
        self.is_whisper = transformers.AutoConfig.from_pretrained(name).model_type == "whisper"
        kind = "AutoModelForSpeechSeq2Seq" if self.is_whisper else "AutoModelForCTC"
        self._model = getattr(transformers, kind).from_pretrained(name).eval()
        self._processor, self._language = transformers.AutoProcessor.from_pretrained(name), language

    def _inputs(self, samples):
        found = self._processor.feature_extractor(samples, sampling_rate=RATE, return_tensors="pt")
        return found[self._model.main_input_name]

    def frames(self, samples, dtype=torch.float32):
        encoder = self._model.model.encoder if self.is_whisper else self._model.wav2vec2
        return encoder.to(dtype)(self._inputs(samples).to(dtype)).last_hidden_state[0].numpy()

    def __call__(self, samples) -> str:
        if not self.is_whisper:
            return self._processor.batch_decode(
                self._model(self._inputs(samples)).logits.argmax(2)
            )[0]
        tokens = self._model.generate(self._inputs(samples), language=self._language)
        return self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def faster_whisper(name: str, language: str, folder: Path):
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    TransformersConverter(name, copy_files=["tokenizer.json"]).convert(folder, quantization="int8")
    model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=1)
    greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
    return lambda audio: "".join(s.text for s in model.transcribe(audio, language, **greedy)[0])


def parity(name: str, library: Library, options: dict, audio: list, folder: Path) -> None:
    write_precisions(load_pretrained(Path(name)), {"fp32": folder})
    recognizer, distances, same = harken.load(folder, **options), [], 0
    for samples in audio:
        difference = encode_whole(recognizer.backend, samples) - library.frames(samples)
        distances.append(np.abs(difference).max())
        same += recognizer.transcribe(samples, RATE).text == library(samples)
    print(f"{same} of {len(audio)} texts are equal")
    print(f"encoder outputs differ by {np.median(distances):.1e} (median) to {max(distances):.1e}")
    worst = audio[np.argmax(distances)]
    rounded = {"library": library.frames(worst), "Harken": encode_whole(recognizer.backend, worst)}
    exact = library.frames(worst, torch.float64)
    for system, frames in rounded.items():
        print(f"there, {system} is {np.abs(frames - exact).max():.1e} from the library in fp64")


def race(systems: dict, audio: list, references: list[str]) -> None:
    normalise = TextNormaliser.for_corpus(references)
    counts, seconds = defaultdict(ErrorCounts), Counter()
    for system in systems.values():
        system(audio[0])
    for samples, reference in zip(audio, references, strict=True):
        for name, system in systems.items():
            started = time.process_time()
            text = system(samples)
            seconds[name] += time.process_time() - started
            counts[name].add(normalise(reference), normalise(text))
    total = sum(map(len, audio)) / RATE
    print(f"{cpu_name()}; {len(audio)} utterances, {total / 60:.0f} minutes\n")
    print("| system | WER % | CER % | RTF |\n" + "| --- " * 4 + "|")
    for name, count in counts.items():
        print(f"| {name} | {count.wer:.2f} | {count.cer:.2f} | {seconds[name] / total:.4f} |")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--speakers", nargs="+")
    parser.add_argument("--language", default="en")
    parser.add_argument("--parity", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    name, library = arguments.model, Library(arguments.model, arguments.language)
    # The library would cut a longer one short.
    utterances = [
        utterance
        for utterance in read_split(arguments.data, "test", "dev")
        if not arguments.speakers or utterance.speaker in arguments.speakers
        if utterance.clip.seconds() <= WHISPER_SECONDS
    ]
    audio = [utterance.clip.read(RATE) for utterance in utterances]
    options = {"threads": 1, "language": arguments.language}
    with TemporaryDirectory() as scratch:
        if arguments.parity:
            parity(name, library, options, audio, Path(scratch, "fp32"))
            return
        recognizer = harken.load(name, **options)
        systems = {"transformers, fp32": library}
        if library.is_whisper and find_spec("faster_whisper"):
            peer = faster_whisper(name, arguments.language, Path(scratch, "peer"))
            systems["faster-whisper, int8"] = peer
        systems["Harken, int8"] = lambda samples: recognizer.transcribe(samples, RATE).text
        race(systems, audio, [utterance.txt for utterance in utterances])


if __name__ == "__main__":
    main()
