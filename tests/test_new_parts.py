"""The parts in examples/new_parts go into a copy of the package as docs/architecture.md says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from media import write_audio
from runs import json_lines, weights_of

import harken

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| .*\[`(\S+)`\]\(\.\./(examples/\S+)\) \| `(.+)` \| .*`(\S+\.py)` \|$", re.M)
# The line that each new one follows, and the import that it needs.
PLACES = {
    "nn/framewise.py": ("ListenerConfig: Listener,", "Framewise, FramewiseConfig"),
    "model/bag_head.py": ("TransducerHead] = None", "BagConfig, BagHead"),
    "runtime/spotting.py": ("METHODS = {", None),
    "corpora/named_clips.py": ("\nREADERS = (", None),
}
COMMANDS = """
import json, sys
from harken.cli import run
sys.exit(max(map(run, json.loads(sys.argv[1]))))
"""


def extended_package(package):
    shutil.copytree(Path(harken.__file__).parent, package, ignore=shutil.ignore_patterns("english"))
    rows = ROW.findall((ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    assert [name for name, *_ in rows] == list(PLACES)
    for name, example, line, table in rows:
        shutil.copy(ROOT / example, package / name)
        (after, imported), text = PLACES[name], (package / table).read_text(encoding="utf-8")
        if imported:
            text = f"from harken.{name[:-3].replace('/', '.')} import {imported}\n{text}"
        text = text.replace(after, f"{after}\n    {line}".replace("\\|", "|"))
        (package / table).write_text(text, encoding="utf-8")


def test_a_new_encoder_head_search_and_corpus_layout_work_together(speech, tmp_path):
    extended_package(tmp_path / "harken")
    (tmp_path / "few.said").mkdir()
    files = [write_audio(tmp_path / f"few.said/{t}.wav", audio, 16000) for audio, t in speech[:3]]
    settings = "encoder.kind=framewise bag.weight=1 decoder=null train.max_steps=2"
    settings += " train.validations=1 train.threads=1 train.precision=fp32"
    commands = [
        f"train demo --train few.said --dev few.said --out run {settings}".split(),
        ["transcribe", str(files[0]), "--model", "run", "--method", "bag-greedy"],
    ]
    printed = subprocess.check_output(
        [sys.executable, "-c", COMMANDS, json.dumps(commands)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        text=True,
        timeout=600,
    )
    parts = {".".join(name.split(".")[:2]) for name in weights_of(tmp_path / "run")}
    assert {"bag.output", "encoder.front"} <= parts and "encoder.blocks" not in parts
    assert json_lines(tmp_path / "run/log.jsonl")[-1]["train"]["bag"] > 0
    assert printed.strip() in " ".join(text for _, text in speech[:3]).split()
