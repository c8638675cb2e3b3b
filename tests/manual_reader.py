"""Follows a page of the manual as a reader would, in the working folder."""

import argparse
import re
import runpy
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from manual import ROOT
from serving import PATIENCE, as_bytes, packets, program
from stand_ins import MODELS, SAMPLES, STORED
from torch.distributed.run import get_args_parser

from harken.cli import app
from harken.training.recipe import load_recipe

ADDRESS = "127.0.0.1:10086"


class Parsed(BaseException):
    pass


def parse(words):
    """With the program's own parser, and without doing its work."""
    match words:
        case ["harken", *arguments]:
            _, given, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            if arguments[0] == "train":
                load_recipe(given.args[0], given.args[1:])
        case ["torchrun", *arguments]:
            launch = get_args_parser().parse_args(arguments)
            assert launch.module
            parse([launch.training_script, *launch.training_script_args])
        case ["docker", "run", *arguments]:
            parse(["harken", "serve", *arguments[arguments.index("harken") + 1 :]])
        case ["python", script, *arguments]:
            _parse_script(ROOT / script, arguments)
        case _:
            pytest.fail(f"no parser is known for {words}")


def _parse_script(script, arguments):
    """It runs until its parser has read the arguments."""
    source = script.read_text(encoding="utf-8")
    if not (method := re.search(r"\.(parse_args|parse_known_args)\(", source)):
        assert not arguments, f"{script} has no parser"
        return
    if "import resource" in source and sys.platform == "win32":
        pytest.skip("Windows has no resource module")
    read = getattr(argparse.ArgumentParser, method[1])

    def stop_after(parser):
        read(parser, arguments)
        raise Parsed

    with (
        mock.patch.object(argparse.ArgumentParser, method[1], stop_after),
        mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
        mock.patch.dict("os.environ"),
        pytest.raises(Parsed),
    ):
        runpy.run_path(str(script), run_name="__main__")


def option(words, name):
    return words[words.index(name) + 1] if name in words else None


def changed(words, changes):
    """With options added, or put in the place of those that it has."""
    for name in (word for word in changes if word.startswith("--") and word in words):
        words = words[: words.index(name)] + words[words.index(name) + 2 :]
    return [*words, *changes]


class Reader(ExitStack):
    """What a command wrote is kept in `home`, for other pages that have the same command."""

    def __init__(self, cli, capsys, home):
        super().__init__()
        self._cli, self._capsys, self._home, self._server = cli, capsys, home, None
        self.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))

    def run(self, words):
        """Returns what it printed."""
        match words:
            case ["harken", "serve", *arguments]:
                self._serve(changed(arguments, ["--port", "0"])[:-2])
                return ""
            case ["harken", *arguments]:
                return self._harken([name for word in arguments for name in self._expand(word)])
            case ["curl", *_]:
                if not shutil.which("curl"):
                    pytest.skip("curl is not on the path")
                words = list(map(self._aim, words))
                return subprocess.check_output(words, text=True, timeout=PATIENCE)
        pytest.fail(f"{words}: give it a rule in test_docs.py")

    def run_python(self, code):
        samples = as_bytes(SAMPLES) if "socket" in code else SAMPLES
        code = self._aim(code)
        self._capsys.readouterr()
        exec(code, {"samples": samples, "packets": packets(SAMPLES)})
        return self._capsys.readouterr().out

    def _expand(self, word):
        if word.startswith("openai/whisper-"):  # One folder for all, so that it is converted once.
            return [str(self._home / "stand-ins/openai/whisper-base")]
        return sorted(map(str, Path().glob(word))) if "*" in word else [self._aim(word)]

    def _aim(self, text):
        """At the page's last server, which is on a free port."""
        assert set(re.findall(r"://([\w.:-]+)", text)) <= {ADDRESS}, "only our server is called"
        if ADDRESS in text and not self._server:
            self._serve(["--model", "models/mine"])
        return text.replace(ADDRESS, f"127.0.0.1:{self._server.port}") if ADDRESS in text else text

    def _serve(self, arguments):
        self._server = self.enter_context(program(*arguments))[1]

    def _harken(self, arguments):
        if not (out := option(arguments, "--out")):
            return self._call(arguments)
        out, earlier = Path(out), self._home / f"made{hash(tuple(arguments))}"
        shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        if earlier.exists():
            shutil.copytree(earlier, out)
        else:
            self._call(arguments)
            assert out.exists()
            if out.is_dir():
                shutil.copytree(out, earlier)
        if (name := out.as_posix()) == "models/mine":  # Two steps of training give it no text.
            shutil.rmtree(out)
            shutil.copytree(STORED / MODELS[name], out)
        return None

    def _call(self, arguments):
        with Path("talk.wav").open(encoding="utf-8") as pipe, mock.patch("sys.stdin", pipe):
            status, out, errors = self._cli(*arguments)
        assert status == 0, (arguments, errors)
        return "".join(f"{line}\n" for line in out)
