"""ctc-beam beside pyctcdecode: the same posteriors, ARPA file (--lm) and beam, on one thread.

pyctcdecode needs NumPy 1, so --peer names the Python of an environment of its own:
`python -m venv peer && peer/bin/pip install pyctcdecode kenlm`. Loading is not timed. It gets each
of several weights, and its best WER counts.
"""

import json
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import jiwer
import numpy as np
from posteriors import Replay, arguments_for

PEER = """
import json, sys, time
import numpy as np
from pyctcdecode import build_ctcdecoder

job = json.load(sys.stdin)
posteriors, rows = list(np.load(job["posteriors"]).values()), []
decoder = build_ctcdecoder(job["labels"], job["arpa"])
for alpha, beta in job["weights"]:
    decoder.reset_params(alpha=alpha, beta=beta)
    started = time.process_time()
    texts = [decoder.decode(log_probs, beam_width=job["beam"]) for log_probs in posteriors]
    rows.append([time.process_time() - started, texts])
json.dump(rows, sys.stdout)
"""
WEIGHTS = [(0.5, 1.5), (0.3, 1.5), (0.5, 3.0), (0.7, 3.0)]  # The first is its default.


def peer_runs(python: Path, replay: Replay, arpa: str, beam: int) -> list:
    labels = ["", "<unk>", "\u2047\u2047", *replay.units.symbols[3:]]
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(path := f"{scratch}/posteriors.npz", *replay.posteriors)
        job = {"posteriors": path, "labels": labels, "arpa": arpa, "beam": beam, "weights": WEIGHTS}
        given = json.dumps(job).encode()
        return json.loads(subprocess.check_output([python, "-c", PEER], input=given))


def main() -> None:
    parser = arguments_for(__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="a Python with pyctcdecode")
    parser.add_argument("--beam", type=int, default=8)
    arguments = parser.parse_args()
    if not arguments.lm:
        parser.error("give --lm an ARPA file, which both can read")
    replay = Replay(arguments)
    search = replay.search(beam=arguments.beam)
    texts = replay.transcribe(search)
    own = (
        timeit.timeit(
            lambda: replay.transcribe(search), "import gc; gc.enable()", time.process_time, 5
        )
        / 5
    )
    rows = {"Harken, with n-best lists and confidence": (own, texts)}
    runs = peer_runs(arguments.peer, replay, arguments.lm, arguments.beam)
    for (alpha, beta), run in zip(WEIGHTS, runs, strict=True):
        rows[f"pyctcdecode, alpha {alpha}, beta {beta}"] = run
    print("| decoder | WER | seconds | times Harken's |\n| --- | --- | --- | --- |")
    for name, (seconds, texts) in rows.items():
        wer = 100 * jiwer.wer(replay.texts, texts)
        print(f"| {name} | {wer:.2f} | {seconds:.2f} | {seconds / own:.1f} |")


if __name__ == "__main__":
    main()
