"""Whether an imported checkpoint gives WeNet's encoder outputs and text.

    wenet_import.py WENET_CHECKOUT                         small random models of each variant
    wenet_import.py WENET_CHECKOUT --an4 AN4 --keep DIR    a small U2++, trained on AN4

WeNet's code builds each model, computes its loss and decodes it. The optimiser is Harken's, which
takes minutes where WeNet's takes half an hour. A checkpoint already in DIR is used as it is.
"""

import argparse
import itertools
import random
import tempfile
from pathlib import Path

import numpy as np
import torch
from live_load import speech
from wenet_checkpoints import filter_banks, load_checkpoint, new_checkpoint
from wenet_small import BINS, RATE, small_options, train

from harken.corpora import read_split
from harken.importers.wenet import load_wenet
from harken.metrics import ErrorCounts
from harken.model.torch_backend import TorchBackend
from harken.nn.encoder import EncoderState
from harken.nn.masks import UNLIMITED, Chunking
from harken.runtime.encoding import Context, EncoderInput, encode
from harken.runtime.options import DecodingOptions
from harken.runtime.recognizer import Recognizer

CHUNK = 16
METHODS = {
    "ctc-greedy": "ctc_greedy_search",
    "ctc-beam": "ctc_prefix_beam_search",
    "rescore": "attention_rescoring",
    "attention": "attention",
}
RNNT = "examples/aishell/rnnt/conf/conformer_u2pp_rnnt.yaml"
JOINT = {"enc_output_size": 64, "pred_output_size": 64, "join_dim": 64}
PREDICTOR = {"embed_size": 64, "output_size": 64}
STATELESS = PREDICTOR | dict.fromkeys(["hidden_size", "num_layers", "rnn_type", "dropout"])
VARIANTS = {
    "U2++": {},
    "U2, conv2d6": {
        "encoder_conf": {"input_layer": "conv2d6"},
        "decoder": "transformer",
        "decoder_conf": {"r_num_blocks": None},
        "model_conf": {"reverse_weight": None},
    },
    "conv2d8, batch norm, ReLU, no biases": {
        "encoder_conf": {"input_layer": "conv2d8", "cnn_module_norm": "batch_norm"}
        | {"activation_type": "relu", "key_bias": False, "conv_bias": False, "mlp_bias": False}
    },
    "not causal, batch norm": {
        "encoder_conf": {"causal": False, "cnn_module_kernel": 15, "cnn_module_norm": None}
    },
    "Transformer": {
        "recipe": "examples/aishell/s0/conf/train_u2++_transformer.yaml",
    },
    "transducer, LSTM": {
        "recipe": RNNT,
        "joint_conf": JOINT | {"postjoin_linear": True},
        "predictor_conf": PREDICTOR | {"hidden_size": 48},
    },
    "transducer, embedding": {
        "recipe": RNNT,
        "joint_conf": JOINT,
        "predictor": "embedding",
        "predictor_conf": STATELESS | {"n_head": 4, "history_size": 5},
    },
    "transducer, conv": {
        "recipe": RNNT,
        "joint_conf": JOINT | {"prejoin_linear": False},
        "predictor": "conv",
        "predictor_conf": STATELESS,
    },
}


class Pair:
    """A checkpoint in WeNet and in Harken. A chunk of None is full context."""

    def __init__(self, checkout: Path, folder: Path) -> None:
        self.wenet, self.run = load_checkpoint(checkout, folder), load_wenet(folder)
        self.backend = TorchBackend(self.run)

    def gaps(self, samples: np.ndarray, chunk: int | None) -> tuple[float, float]:
        """The largest difference in encoder outputs, from the same features and from audio."""
        features, model = filter_banks(samples, BINS)[None], self.run.model
        lengths = torch.tensor([features.shape[1]])
        theirs = self.wenet._forward_encoder(features, lengths, chunk or -1, -1, True)[0][0]
        state = EncoderState.empty(model.encoder.caches, 1, features.device)
        normalised = model.normaliser(features, lengths, lengths)
        masked = model.encoder(normalised, lengths, state, Chunking.of(chunk or UNLIMITED))[0][0]
        source, pieces = EncoderInput(self.backend.spec.encoder), []
        source.append(samples)
        while source.frames:
            pieces += encode(self.backend, [source], Context(chunk or UNLIMITED, UNLIMITED))
        cached = torch.from_numpy(np.concatenate(pieces))
        return tuple((ours - theirs).abs().max().item() for ours in (masked, cached))

    def texts(self, audio: list, chunk: int | None, methods: list[str]) -> dict:
        """For each method, WeNet's texts and Harken's. Neither looks for endpoints."""
        theirs = {method: [] for method in methods}
        names = [METHODS[method] for method in methods if method in METHODS]
        for samples in audio:
            features = filter_banks(samples, BINS)[None]
            inputs = features, torch.tensor([features.shape[1]])
            found = self.wenet.decode(names, *inputs, 10, chunk or -1, -1, 0.5, True)
            for method in methods:
                if method in METHODS:
                    units = found[METHODS[method]][0].tokens
                else:
                    (units,) = self.wenet.greedy_search(*inputs, chunk or -1)
                theirs[method].append(self.run.units.decode(units))
        chunk_ms = round(1000 * (chunk or 0) * self.backend.spec.encoder.frame_seconds)
        return {
            method: (theirs[method], self.ours(audio, method, chunk_ms, endpoint_ms=60_000))
            for method in methods
        }

    def ours(self, audio: list, method: str, chunk_ms: int, **changes) -> list[str]:
        options = DecodingOptions(method=method, chunk_ms=chunk_ms, **changes)
        results = Recognizer(self.backend, options).transcribe_many((row, RATE) for row in audio)
        return [result.text for result in results]

    def head_gap(self) -> float:
        """The same in the decoders' and the joiner's log-probabilities, for random inputs."""
        frames, tokens = torch.randn(1, 9, 64), torch.randint(3, len(self.run.units), (1, 6))
        heads, gaps = self.run.model.heads, []
        inputs, lengths = torch.cat([torch.tensor([[2]]), tokens], 1), torch.tensor([9])
        both = self.wenet.decoder
        sides = [both.left_decoder, both.right_decoder] if hasattr(both, "left_decoder") else [both]
        for theirs, ours in zip(sides, heads["decoder"].children(), strict=True):
            expected = theirs(frames, torch.ones(1, 1, 9), inputs, torch.tensor([7]))[0]
            visible = torch.ones(1, 7, 7, dtype=torch.bool).tril()
            gaps.append(ours(inputs, visible, (), ours.remember(frames), lengths)[0] - expected)
        if head := heads.get("transducer"):
            predicted = self.wenet.predictor(torch.cat([torch.tensor([[0]]), tokens], 1))
            ours = head.join(
                head.from_frames(frames)[:, :, None], head.predictions(tokens)[:, None]
            )
            gaps.append(ours - self.wenet.joint(frames, predicted).log_softmax(dim=-1))
        return max(gap.abs().max().item() for gap in gaps)


@torch.no_grad()
def compare_variants(checkout: Path, scratch: Path) -> None:
    samples = speech(1, 20)[0] / np.float32(32768)
    symbols = [chr(0x4E00 + index) for index in range(30)]
    print(
        "| variant | whole | streamed | from audio | heads | same greedy text |\n"
        + 6 * "| --- "
        + "|"
    )
    for number, (name, changes) in enumerate(VARIANTS.items()):
        folder, options = scratch / str(number), small_options(checkout, **changes)
        model = new_checkpoint(checkout, folder, options, symbols, filter_banks(samples, BINS))
        for key, weight in model.state_dict().items():
            if "norm" in key and weight.is_floating_point():  # They start as ones and zeros.
                weight += 0.3 * torch.rand_like(weight)
        if hasattr(model, "joint"):
            model.joint.ffn_out.bias[0] += 0.3
        torch.save(model.state_dict(), folder / "final.pt")
        pair = Pair(checkout, folder)
        chunks = [None] if pair.run.decoding.chunk_ms == 0 else [None, CHUNK]
        gaps = [pair.gaps(samples, chunk) for chunk in chunks]
        method = "rnnt-greedy" if hasattr(model, "joint") else "ctc-greedy"
        texts = [pair.texts([samples[: 2 * RATE]], chunk, [method])[method] for chunk in chunks]
        same = sum(theirs == ours != [""] for theirs, ours in texts)
        streamed = f"{gaps[1][0]:.0e}" if gaps[1:] else "-"
        print(
            f"| {name} | {gaps[0][0]:.0e} | {streamed} | {max(gap[1] for gap in gaps):.0e} "
            f"| {pair.head_gap():.0e} | {same} of {len(texts)} |"
        )


def wer(references: list[str], texts: list[str]) -> float:
    counts = ErrorCounts()
    for reference, text in zip(references, texts, strict=True):
        counts.add(reference.upper(), text.upper())
    return counts.wer


@torch.no_grad()
def compare_trained(pair: Pair, an4: Path) -> None:
    utterances = read_split(an4, "test")
    audio, references = [u.clip.read(RATE) for u in utterances], [u.txt for u in utterances]
    joined = np.concatenate(audio)
    long = list(joined[: 4 * 20 * RATE].reshape(4, -1))
    print(
        "| input | context | method | same text | WeNet's WER | Harken's |\n" + 6 * "| --- " + "|"
    )
    for (name, rows), chunk in itertools.product([("test", audio), ("20 s", long)], [None, CHUNK]):
        for method, (theirs, ours) in pair.texts(rows, chunk, list(METHODS)).items():
            same = f"{sum(map(str.__eq__, theirs, ours, strict=True))} of {len(rows)}"
            rates = [f"{wer(references, t):.2f}" if rows is audio else "-" for t in (theirs, ours)]
            print(f"| {name} | {chunk or 'whole'} | {method} | {same} | {' | '.join(rates)} |")
    gaps = np.max([pair.gaps(row, c) for row in audio[::10] + long for c in (None, CHUNK)], axis=0)
    print(f"\nEncoder outputs differ by {gaps[0]:.0e} at most, and from audio by {gaps[1]:.0e}.")
    compare_stream(pair, joined, " ".join(references))


@torch.no_grad()
def compare_stream(pair: Pair, samples: np.ndarray, reference: str) -> None:
    """Greedy. WeNet's side starts again by its server's rules: after a pause, or 20 s."""
    features, theirs, best, caches = filter_banks(samples, BINS)[None], [], [], ()
    for first in range(0, features.shape[1] - 6, 4 * CHUNK):
        window = features[:, first : first + 4 * CHUNK + 3]
        frames, *caches = pair.wenet.encoder.forward_chunk(window, len(best), -1, *caches)
        best += pair.wenet.ctc.argmax(frames)[0].tolist()
        pause = len(best) - len(np.trim_zeros(best, "b"))
        if pause >= (25 if any(best) else 125) or len(best) >= 500:
            theirs, best, caches = [*theirs, *best, 0], [], ()
    text = pair.run.units.decode(unit for unit, _ in itertools.groupby(theirs + best))
    rates = [wer([reference], texts) for texts in ([text], pair.ours([samples], "ctc-greedy", 640))]
    print(
        f"The test set as one stream of {len(samples) / RATE:.0f} s: "
        f"WER {rates[0]:.2f} in WeNet, and {rates[1]:.2f} in Harken."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wenet", type=Path)
    parser.add_argument("--an4", type=Path)
    parser.add_argument("--keep", type=Path, help="the trained checkpoint's folder")
    parser.add_argument("--minutes", type=float, default=3, help="of CPU time, for training")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.an4:
            compare_variants(arguments.wenet, Path(scratch))
            return
        folder = arguments.keep or Path(scratch) / "checkpoint"
        if not folder.exists():
            train(arguments.wenet, folder, arguments.an4, arguments.minutes)
        compare_trained(Pair(arguments.wenet, folder), arguments.an4)


if __name__ == "__main__":
    main()
