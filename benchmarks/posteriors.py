"""What the search benchmarks share: a model's CTC outputs on a corpus, and replaying them."""

import argparse
import hashlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from harken.bundle import WEIGHTS_FILE, model_folder
from harken.lm.ngram import Ngram
from harken.manifest import read_manifest
from harken.runtime.aligner import encode_whole
from harken.runtime.methods import build_search, ctc_scorer
from harken.runtime.onnx_backend import OnnxBackend
from harken.runtime.search_options import SearchOptions


def arguments_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a manifest")
    parser.add_argument("--model", type=Path, help="an exported model; default: the bundled one")
    parser.add_argument("--lm", help="a language model; default: the model's own")
    parser.add_argument("--every", type=int, default=1, help="take one utterance in so many")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the posteriors")
    parser.add_argument("--set", nargs="*", default=[], metavar="OPTION=VALUE")
    return parser


class Replay:
    """The corpus's texts and posteriors, and searches that take posteriors as their frames."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        model = OnnxBackend(model_folder(arguments.model), threads=1)
        self.units, self.frame_seconds = model.units, model.spec.encoder.frame_seconds
        self.utterances = read_manifest(arguments.data)[:: arguments.every]
        self.texts = [self.units.normaliser(utterance.txt) for utterance in self.utterances]
        self.posteriors = self._posteriors(model, arguments.keep)
        self.options = {"method": "ctc-beam", "lm": arguments.lm}
        self.options |= dict(pair.split("=", 1) for pair in arguments.set)
        self._backend = SimpleNamespace(
            spec=model.spec,
            units=model.units,
            folder=model.folder,
            prepare=lambda graph: None,
            run=lambda graph, log_probs: [log_probs],
        )

    def _posteriors(self, model: OnnxBackend, keep: Path | None) -> list[np.ndarray]:
        inputs = (model.folder / WEIGHTS_FILE).read_bytes() + repr(self.utterances).encode()
        path = keep and keep / f"{hashlib.sha256(inputs).hexdigest()[:16]}.npz"
        if path and path.exists():
            return list(np.load(path).values())
        rate, ctc = model.spec.encoder.sample_rate, ctc_scorer(model)
        found = [ctc([encode_whole(model, u.clip.read(rate))])[0] for u in self.utterances]
        if path:
            keep.mkdir(parents=True, exist_ok=True)
            np.savez(path, *found)
        return found

    def settings(self, **changes) -> SearchOptions:
        given = SearchOptions.parse(self.options | changes, "options")
        own = self._backend.spec.decoding
        return given.over({name: own[name] for name in own if name in SearchOptions.model_fields})

    def ngram(self) -> Ngram:
        name = self.options["lm"] or self._backend.folder / self._backend.spec.decoding["lm"]
        return Ngram.open(Path(name), self.units)

    def search(self, **changes):
        return build_search(self._backend, self.settings(**changes))

    def decode(self, search) -> list:
        """The best hypothesis of each utterance."""
        found = []
        for log_probs in self.posteriors:
            state = search.start()
            search.advance([state], [log_probs])
            found.append(search.finish([state])[0][0])
        return found

    def transcribe(self, search) -> list[str]:
        return [self.units.decode(t.unit for t in best.tokens) for best in self.decode(search)]
