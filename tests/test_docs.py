"""The manual's links lead somewhere, and its commands and Python examples work.

Each page is followed from top to bottom, among the files of stand_ins.py. A command in a code
block is run, unless one of the tables below says why not. One in a sentence is parsed.
"""

import json
import re
import shlex
import shutil
import tomllib
from contextlib import chdir, suppress
from pathlib import Path

import manual
import pytest
from cyclopts import MissingArgumentError
from manual import PAGES, ROOT
from manual_reader import Reader, changed, parse
from stand_ins import lay_out_stand_ins

from harken.training.recipe import load_recipe

NOT_OURS = {
    r"(arecord|ffmpeg) ": "a recording takes the microphone's place in the pipe",
    r"(python\S* -m venv|\. |\S*pip install)": "test_wheel.py installs; extras are checked below",
    r"make ": "it would run these tests; the targets are checked below",
    r"(tensorboard|docker build) ": "it takes no argument of Harken's",
}
ONLY_PARSED = {
    r".* [A-Z][A-Z0-9_]+\b(?!=)": "it has a placeholder",
    r"harken export runs/english": "a command with a placeholder makes its run",
    r"(torchrun|docker run) ": "it needs several devices, or Docker",
    r"python benchmarks/": "it needs a corpus or a peer's checkout",
    r"harken serve .*--host": "a test listens only on loopback",
    r"harken loadtest .*--search": "it goes on until the machine is full",
}
TINY_ENCODER = "encoder.layers=1 encoder.feed_forward=64"
BUDGETS = {
    r"harken train ": "train.max_steps=2 train.validations=1 train.batch_seconds=4 train.threads=1",
    r"harken train (finetune|mobile|an4-u2|aishell)(?!.*init=)": TINY_ENCODER,
    r"harken train aishell": "decoder={layers:\\ 1,reverse_layers:\\ 1,feed_forward:\\ 64}",
    r"harken lm .*--kind": "--max-epochs 1 --width 32 --layers 1",
    r"harken prepare .*--label-with": "--min-confidence 0",  # Its Whisper has random weights.
    r"harken evaluate ": "--live 1",
    r"harken serve .*--workers": "--workers 1",
    r"harken loadtest ": "--streams 2 --seconds 1 --ramp-seconds 0 --utterance-seconds 1",
}
# The part of the sentence that every model gets right, but for those with random weights.
HEARD = "off the"
UNTRAINED = r"openai/whisper|wav2vec2|phone/"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())


def rules(table, words):
    return [rule for pattern, rule in table.items() if re.match(pattern, " ".join(words))]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("manual")
    (home / "stand-ins").mkdir()
    with chdir(home / "stand-ins"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        lay_out_stand_ins()
    return home


@pytest.fixture
def reader(home, cli, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(home / "stand-ins", tmp_path / "work"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HARKEN_API_KEY", raising=False)
    with Reader(cli, capsys, home) as reader:
        yield reader


def follow(reader, command, monkeypatch):
    words = command.words
    if not words:
        for name, value in command.variables.items():
            monkeypatch.setenv(name, value)
    if not words or rules(NOT_OURS, words):
        return
    if words[0] != "curl":
        parse(words)
    if rules(ONLY_PARSED, words):
        return
    printed = reader.run(changed(words, shlex.split(" ".join(rules(BUDGETS, words)))))
    if printed is not None and re.match("harken transcribe|curl", line := " ".join(words)):
        assert HEARD in printed or re.search(UNTRAINED, line), line


@every_page
def test_its_code_blocks_work(page, reader, monkeypatch):
    for language, code in manual.blocks(page):
        match language:
            case "sh":
                for command in manual.commands(code):
                    follow(reader, command, monkeypatch)
            case "python":
                printed = reader.run_python(code)
                assert HEARD in printed or "print(" not in code or re.search(UNTRAINED, code), code
            case "yaml":
                Path("recipe.yaml").write_text(code, encoding="utf-8")
                load_recipe("recipe.yaml")
            case "json":
                json.loads(code)
            case _:
                assert not re.search(r"(?m)^(\$|harken|python|import) ", code), (
                    "mark it sh or python"
                )


@every_page
def test_the_commands_in_its_sentences_parse(page, home, monkeypatch):
    monkeypatch.chdir(home / "stand-ins")
    for span in manual.spans(page):
        if found := re.search(r"(?<!\S)(harken [a-z]|python (benchmarks|examples)/).*", span):
            command = next(manual.commands(re.sub(r"\[(--.*?)\]", r"\1", found[0])))
            with suppress(MissingArgumentError):  # A sentence may name only a part of one.
                parse(command.words)


@every_page
def test_its_extras_and_make_targets_exist(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text(encoding="utf-8"))
    code = "\n".join([*manual.spans(page), *(code for _, code in manual.blocks(page))])
    extras = ",".join(re.findall(r"pip install \S+\[(.*?)\]", code))
    assert set(re.findall(r"\w+", extras)) <= set(project["optional-dependencies"])
    assert set(re.findall(r"\bmake (\w+)", code)) <= set(targets)


@every_page
def test_its_links_lead_somewhere(page):
    for link in manual.links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in manual.anchors(target)), link


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages <= set(manual.links(ROOT / "README.md"))
