"""Tiny files under the names that the manual's examples use."""

import json
import shutil
from pathlib import Path

import numpy as np
from media import json_lines, lay_out, write_audio
from pretrained_models import save_wav2vec2, save_whisper
from wenet_reference import Reference, options

from harken.cli import run
from harken.cli.demo import CORPUS
from harken.manifest import read_manifest

STORED = Path(__file__).with_name("stored")
RATE = 16000
# The three sentences that the stored models know, at a rate that suits the bundled one too.
SPEECH = [(u.clip.read(RATE), u.txt) for u in read_manifest(CORPUS / "train.jsonl")[:3]]
SAMPLES, SAID = SPEECH[0]
MODELS = {
    "models/mine": "u2pp/exported",
    "models/old": "las/exported",
    "models/new": "transducer/exported",
    "runs/mine": "u2pp/run",
    "runs/ctc": "transducer/run",
    "runs/frozen": "u2pp/run",
    "runs/las": "las/run",
}
BUILT = [
    "prepare recordings --out data",
    "lm notes.txt --model models/mine --out words.arpa",
    "lm notes.txt --model models/mine --out words.lm",
    "lm notes.txt --model models/mine --out lstm.lm --over units",
]
COPIES = {
    "words.arpa": ["books.arpa", "data/local/lm/lm.arpa"],
    "notes.txt": ["books/one.txt"],
    "talk.wav": ["calls/one.wav", "untranscribed/one.wav"],
}


def lay_out_stand_ins():
    """In the working folder."""
    for name, stored in MODELS.items():
        shutil.copytree(STORED / stored, name)
    for run_folder in Path("runs").iterdir():
        (run_folder / "dev.jsonl").unlink()  # Its audio stays behind.
    save_whisper(Path("openai/whisper-base"))
    save_wav2vec2(Path("facebook/wav2vec2-base-960h"))
    Path("exp").mkdir()
    smallest = {"encoder_conf": {"num_blocks": 1}, "model_conf": {"ctc_weight": 1.0}}
    Reference(options(**smallest)).write(Path("exp/u2pp_conformer"))
    _record()
    first = {"wav": str(STORED / "speech-1.flac"), "txt": SAID}
    texts = {
        "talk.txt": SAID,
        "names.txt": "kitchen\n",
        "notes.txt": 20 * "".join(f"{text}\n" for _, text in SPEECH),
        "held-out.txt": "turn the fan on\n",
        "an4/test.jsonl": json_lines({"key": "cen7-mmaf-b"} | first),
    }
    lay_out(Path(), texts)
    for command in BUILT:
        assert run(command.split()) == 0
    lay_out(Path(), {"data/dev/data.list": json.dumps({"key": "one"} | first)})
    for source, names in COPIES.items():
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, name)
    for name in "my-data", "checked":
        shutil.copytree("recordings", name)


def _record():
    write_audio("talk.wav", SAMPLES, RATE)
    write_audio("talk.mp3", SAMPLES, RATE, "libmp3lame")
    second = SPEECH[1][0]
    sides = np.zeros((2, len(SAMPLES) + len(second)))
    sides[0, : len(SAMPLES)], sides[1, len(SAMPLES) :] = SAMPLES, second
    write_audio("call.wav", sides, RATE)
    Path("recordings").mkdir()
    rows, random = ["file,text,speaker,scene"], np.random.default_rng(0)
    for speaker in "ann", "bob", "cho", "dee":
        for number, (samples, text) in enumerate(SPEECH):
            name = f"{speaker}-{number}.wav"  # With a hiss of its own, so that it is no copy.
            write_audio(f"recordings/{name}", samples + random.normal(0, 1e-4, len(samples)), RATE)
            rows.append(f"{name},{text},{speaker},{'home' if number else 'car'}")
    lay_out(Path("recordings"), {"metadata.csv": "\n".join(rows)})
