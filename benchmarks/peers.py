"""Audio per core beside sherpa-onnx: int8, one thread, 640 ms chunks, 2.56 s of left context.

    peers.py WENET_CHECKOUT SHERPA_ONNX_CHECKOUT/scripts/wenet/export-onnx-streaming.py

The peer runs WeNet's AISHELL-1 U2++, exported by that script. Real audio goes in and text comes
out after every chunk. Neither side detects voice activity, so both encode all of it.

Weights are random. Each CTC layer is scaled and its blank set so that it gives tokens about as
often and as surely as one trained on Mandarin. The cost of search and rescoring depends on that.
"""

import argparse
import contextlib
import runpy
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sherpa_onnx
import torch
from live_load import PACKET, RATE, Load, cpu_name, live_load, medians, speech, untrained_run
from streaming import AISHELL_UNITS
from wenet_checkpoints import aishell_options, filter_banks, new_checkpoint
from wenet_small import small_options

from harken.export.exporter import write_precisions
from harken.importers.wenet import load_wenet
from harken.model.run import Run
from harken.model.speech_model import SpeechModel
from harken.model.torch_backend import TorchBackend
from harken.runtime.encoding import Context, EncoderInput, encode
from harken.runtime.onnx_backend import OnnxBackend

STREAMS, LEFT_CONTEXT_MS = 16, 2560
TOKENS_PER_SECOND, MEAN_CONFIDENCE = 4.5, 0.95
GRAPHS = {
    "ctc-greedy": ["ctc"],
    "rescore": ["ctc", "rescore"],
    "rnnt-greedy": ["joiner", "predictor"],
}
# The peer decodes only whole chunks, so the last one needs its look-ahead.
PEER_PADDING = np.zeros(RATE // 10, np.float32)


@torch.no_grad()
def make_realistic(run: Run, samples: np.ndarray) -> torch.nn.Linear:
    """On the audio that is timed, shaped (streams, samples)."""
    backend, layer = TorchBackend(run), run.model.heads["ctc"].output
    seconds = backend.spec.encoder.frame_seconds
    context = Context(round(PACKET / RATE / seconds), round(LEFT_CONTEXT_MS / 1000 / seconds))
    sources, pieces = [EncoderInput(backend.spec.encoder) for _ in samples], []
    for source, row in zip(sources, samples, strict=True):
        source.append(row)
        source.end()
    while sources[0].frames:
        pieces += encode(backend, sources, context)
    frames = torch.from_numpy(np.concatenate(pieces))
    layer.weight[:3] = 0
    layer.bias.copy_(-layer.weight @ frames.mean(dim=0))
    layer.bias[0] = layer(frames).amax(dim=1).quantile(1 - TOKENS_PER_SECOND * seconds)
    while layer(frames).softmax(dim=1).amax(dim=1).mean() < MEAN_CONFIDENCE:
        layer.weight *= 1.2
        layer.bias *= 1.2
    return layer


def export_wenet(checkout: Path, script: Path, folder: Path, options: dict, samples) -> Run:
    """Writes the checkpoint and the peer's model of it, and returns Harken's."""
    symbols = [chr(0x4E00 + index) for index in range(AISHELL_UNITS - 3)]
    model = new_checkpoint(checkout, folder, options, symbols, filter_banks(samples[0], 80))
    torch.save(model.state_dict(), folder / "final.pt")
    run = load_wenet(folder)
    model.ctc.ctc_lo.load_state_dict(make_realistic(run, samples).state_dict())
    torch.save(model.state_dict(), folder / "final.pt")
    # The script was written for the exporter that was PyTorch's default until 2.9.
    tracing = patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False))
    with contextlib.chdir(folder), tracing:
        runpy.run_path(str(script), run_name="__main__")
    return run


def recipe_run(name: str, samples: np.ndarray, tiny: bool) -> Run:
    run = untrained_run(name, AISHELL_UNITS)
    if tiny:
        config = run.model.config
        changes = {"encoder": config.encoder.model_copy(update={"layers": 1})}
        if config.decoder:
            changes["decoder"] = config.decoder.model_copy(
                update={"layers": 1, "reverse_layers": 0}
            )
        run.model = SpeechModel(config.model_copy(update=changes), AISHELL_UNITS).eval()
    make_realistic(run, samples)
    return run


def export_for(method: str, run: Run, folder: Path) -> None:
    """Only the graphs that the method needs, since tracing the others takes minutes."""
    needed = ("encoder", *GRAPHS[method])
    graphs = {name: graph for name, graph in run.model.graphs().items() if name.startswith(needed)}
    with patch.object(run.model, "graphs", lambda: graphs):
        write_precisions(run, {"int8": folder})


def peer_load(recognizer, audio: list[np.ndarray]) -> Load:
    """As `live_load`."""
    started, streams = time.perf_counter(), [recognizer.create_stream() for _ in audio]
    for start in range(0, len(audio[0]), PACKET):
        for stream, samples in zip(streams, audio, strict=True):
            stream.accept_waveform(RATE, samples[start : start + PACKET] / np.float32(32768))
            if start + PACKET >= len(samples):
                stream.accept_waveform(RATE, PEER_PADDING)
                stream.input_finished()
        while ready := list(filter(recognizer.is_ready, streams)):
            recognizer.decode_streams(ready)
        texts = [recognizer.get_result(stream) for stream in streams]
    seconds = sum(map(len, audio)) / RATE
    return Load((time.perf_counter() - started) / seconds, 0, sum(map(len, texts)) / seconds)


def report(loads: dict) -> None:
    print(f"\n{cpu_name()}; sherpa-onnx {sherpa_onnx.__version__}\n")
    print("| Harken runs | streams | method | its RTF | the peer's | times its audio | tokens/s |")
    print(7 * "| --- " + "|")
    for (name, streams, method), load in loads.items():
        if name != "peer":
            peer = loads["peer", streams, "ctc-greedy"]
            print(
                f"| {name} | {streams} | {method} | {load.rtf:.4f} | {peer.rtf:.4f} "
                f"| {peer.rtf / load.rtf:.2f} | {load.tokens_per_second:.1f} |"
            )
    mobile = loads["mobile", STREAMS, "ctc-greedy"].rtf
    for method in ("ctc-greedy", "rescore"):
        share = mobile / loads["aishell-u2pp", STREAMS, method].rtf
        print(f"\nmobile costs {share:.0%} of aishell-u2pp with {method}.", end="")
    print(f"\nThe peer gave {loads['peer', STREAMS, 'ctc-greedy'].tokens_per_second:.1f} tokens/s.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wenet", type=Path)
    parser.add_argument("script", type=Path)
    parser.add_argument("--audio", type=Path, help="a recording to use; default: the demo's")
    parser.add_argument("--seconds", type=float, default=12.8, help="of each stream")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the exports")
    parser.add_argument("--tiny", action="store_true", help="small models, to try the script")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    audio = speech(STREAMS, arguments.seconds, arguments.audio)
    sample = np.array(audio) / np.float32(32768)

    with tempfile.TemporaryDirectory() as scratch:
        kept, checkout = arguments.keep or Path(scratch), arguments.wenet.absolute()
        if not (kept / "imported").exists():
            options = (small_options if arguments.tiny else aishell_options)(checkout)
            run = export_wenet(
                checkout, arguments.script.absolute(), kept / "wenet", options, sample
            )
            export_for("ctc-greedy", run, kept / "imported")
        for name, method in (("aishell-u2pp", "rescore"), ("mobile", "ctc-greedy")):
            if not (kept / name).exists():
                export_for(method, recipe_run(name, sample, arguments.tiny), kept / name)
        files = (str(kept / "wenet" / name) for name in ("units.txt", "model-streaming.int8.onnx"))
        peer = sherpa_onnx.OnlineRecognizer.from_wenet_ctc(*files, num_threads=1)
        cases = {
            ("peer", n, "ctc-greedy"): partial(peer_load, peer, audio[:n]) for n in (1, STREAMS)
        }
        for name, streams, method in [
            ("aishell-u2pp", STREAMS, "ctc-greedy"),
            ("aishell-u2pp", STREAMS, "rescore"),
            ("aishell-u2pp", 1, "ctc-greedy"),
            ("imported", STREAMS, "ctc-greedy"),
            ("mobile", STREAMS, "ctc-greedy"),
        ]:
            backend = OnnxBackend(kept / name, threads=1)
            settings = {"method": method, "left_context_ms": LEFT_CONTEXT_MS, "vad": False}
            cases[name, streams, method] = partial(live_load, backend, audio[:streams], **settings)
        report(medians(cases, arguments.repeats))


if __name__ == "__main__":
    main()
