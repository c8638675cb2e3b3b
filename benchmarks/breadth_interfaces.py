"""Measures a command, or a request to a process that has a model loaded. Linux only."""

import json
import os
import re
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import openai
import psutil
from websockets.sync.client import connect

HARKEN = [sys.executable, "-m", "harken"]
PACKET_BYTES = 3200
PROGRAM = """
import json, sys, numpy, harken
recognizer = harken.load(sys.argv[1], threads=1, **json.loads(sys.argv[2]))
print(flush=True)
for path in map(str.strip, sys.stdin):
    if path.endswith(".raw"):
        stream, samples = recognizer.open_stream(), numpy.fromfile(path, "<i2")
        for start in range(0, len(samples), 1600):
            stream.accept(samples[start : start + 1600], 16000)
            while recognizer.step([stream]):
                stream.partial_text()
        stream.end()
        while recognizer.step([stream]):
            pass
        print(stream.result().text, flush=True)
    else:
        print(recognizer.transcribe(path).text, flush=True)
"""
PEER_PROGRAM = """
import sys, numpy, sherpa_onnx
folder, method = sys.argv[1:]
load, names = sherpa_onnx.OnlineRecognizer.from_zipformer2_ctc, ["ctc"]
if method == "rnnt-greedy":
    load, names = sherpa_onnx.OnlineRecognizer.from_transducer, ["encoder", "decoder", "joiner"]
files = [f"{folder}/tokens.txt", *(f"{folder}/{name}.onnx" for name in names)]
recognizer = load(*files, num_threads=1, feature_dim=40, enable_endpoint_detection=True)
print(flush=True)
for path in map(str.strip, sys.stdin):
    stream, samples, texts = recognizer.create_stream(), numpy.fromfile(path, "<i2"), []
    for start in range(0, len(samples), 1600):
        stream.accept_waveform(16000, samples[start : start + 1600] / numpy.float32(32768))
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
            text = recognizer.get_result(stream)
            if recognizer.is_endpoint(stream):
                texts.append(text)
                recognizer.reset(stream)
    print(*texts, text, flush=True)
"""
# A process's peak memory starts at its parent's, so its parent must be a small one.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    in_libraries: float
    peak_mb: float


@contextmanager
def _counting() -> Iterator[tuple[dict, Callable[[], float]]]:
    """An environment, and the time that the processes which have it have spent in libraries."""
    with TemporaryDirectory() as folder:
        (sums := Path(folder, "sums")).mkdir()
        start = f"import library_time; library_time.install({str(sums)!r})"
        Path(folder, "sitecustomize.py").write_text(start, encoding="utf-8")
        paths = [folder, str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "OMP_NUM_THREADS": "1"}
        yield (
            os.environ | environment,
            lambda: sum(struct.unpack("d", file.read_bytes())[0] for file in sums.iterdir()),
        )


def command(*arguments, stdin: Path = Path(os.devnull)) -> Cost:
    line = [sys.executable, "-IS", "-c", LAUNCHER, *HARKEN, *map(str, arguments)]
    with _counting() as (environment, in_libraries), stdin.open("rb") as file:
        started = time.perf_counter()
        done = subprocess.run(line, env=environment, stdin=file, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        cpu, peak_mb = map(float, done.stdout.split())
        return Cost(time.perf_counter() - started, cpu, in_libraries(), peak_mb)


class Running:
    """A process that prints a line once it is ready."""

    def __init__(self, process: psutil.Popen, in_libraries: Callable[[], float]) -> None:
        self.process, self._in_libraries, started = process, in_libraries, time.perf_counter()
        self.first_line = process.stdout.readline()
        self.start_up = self._so_far()._replace(seconds=time.perf_counter() - started)

    def cost_of(self, request: Callable[[Running, Path], str], audio: Path) -> Cost:
        Path(f"/proc/{self.process.pid}/clear_refs").write_bytes(b"5")  # Forgets the peak.
        before = self._so_far()
        if not request(self, audio).strip():
            sys.exit(f"{audio}: no text from {' '.join(self.process.args[2:])}")
        *sums, peak = self._so_far()
        return Cost(*(now - then for now, then in zip(sums, before, strict=False)), peak)

    def _so_far(self) -> Cost:
        status = Path(f"/proc/{self.process.pid}/status").read_text(encoding="utf-8")
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        cpu = sum(self.process.cpu_times()[:2])
        return Cost(time.perf_counter(), cpu, self._in_libraries(), peak)

    def python(self, audio: Path) -> str:
        print(audio, file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def http(self, audio: Path) -> str:
        with openai.OpenAI(base_url=f"{self.url('http')}/v1", api_key="none") as client:
            return client.audio.transcriptions.create(model="any", file=audio).text

    def websocket(self, audio: Path) -> str:
        data = audio.read_bytes()
        with connect(self.url("ws"), proxy=None, max_queue=None) as socket:
            socket.send(json.dumps({"signal": "start", "continuous_decoding": True}))
            for start in range(0, len(data), PACKET_BYTES):
                socket.send(data[start : start + PACKET_BYTES])
            socket.send(json.dumps({"signal": "end"}))
            finals = [m for m in map(json.loads, socket) if m.get("type") == "final_result"]
        return "".join(json.loads(final["nbest"])[0]["sentence"] for final in finals)

    def url(self, scheme: str) -> str:
        return scheme + re.search(r" at http(\S+)", self.first_line)[1].rstrip("/")


@contextmanager
def _running(line: list[str], **pipes) -> Iterator[Running]:
    pipes |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with _counting() as (environment, total), psutil.Popen(line, env=environment, **pipes) as child:
        try:
            yield Running(child, total)
        finally:
            child.terminate()


def program(model: object, **options):
    return _running([sys.executable, "-c", PROGRAM, str(model), json.dumps(options)])


def peer_program(folder: Path, method: str):
    return _running([sys.executable, "-c", PEER_PROGRAM, str(folder), method])


def server(*options):
    return _running([*HARKEN, "serve", "--port", "0", *map(str, options)], stderr=subprocess.STDOUT)
