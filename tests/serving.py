"""A real server on a free port, in a thread of the test or in a process, and clients for it."""

import json
import re
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from socket import SO_SNDBUF, SOL_SOCKET

from prometheus_client.parser import text_string_to_metric_families
from tones import RATE, ToneModel, tone_recognizer
from websockets.sync.client import connect

from harken.server.listener import bind, url_of
from harken.server.options import Access, Limits
from harken.server.service import Service
from harken.server.warming import Cost, warm_up
from harken.server.worker import Worker

MODEL = ToneModel(["go left right stop"])
PATIENCE = 120
END = '{"signal": "end"}'
ROOT = Path(__file__).parents[1]


class Address:
    def __init__(self, url, service=None):
        self.url, self.ws, self.service = url, url.replace("http", "ws"), service
        self.port = int(url.rpartition(":")[2])

    def connect(self, path="", **options):
        return connect(self.ws + path, proxy=None, open_timeout=PATIENCE, **options)

    @contextmanager
    def started(self, **fields):
        with self.connect() as socket:
            assert start(socket, **fields)["type"] == "server_ready"
            yield socket

    def converse(self, frames, **fields):
        """Every reply after `server_ready`."""
        with self.started(**fields) as socket:
            for frame in [*frames, END]:
                socket.send(frame)
            return replies(socket)

    def metric(self, name, **labels):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        families = text_string_to_metric_families(
            opener.open(f"{self.url}/metrics", timeout=PATIENCE).read().decode()
        )
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (f"harken_{name}", labels))


@contextmanager
def serving(recognizer=None, access=None, cost=0.01, **limits):
    """Unless a test asks for it, the load refuses nobody, however slow the machine is."""
    access, limits = access or Access(), Limits(**{"max_load": 0} | limits)
    recognizer = recognizer or tone_recognizer(MODEL)
    if recognizer.method != "ctc-greedy":
        warm_up(recognizer)
    service, ready = Service(recognizer, limits, Cost(cost)), threading.Event()
    with bind("127.0.0.1", 0, access, limits) as listener:
        listener.setsockopt(SOL_SOCKET, SO_SNDBUF, 4096)  # So that unread replies soon fill it.
        worker = Worker(service, access, ready.set)
        thread = threading.Thread(target=worker.run, args=([listener],), daemon=True)
        thread.start()
        assert ready.wait(PATIENCE)
        try:
            yield Address(url_of(listener), service)
        finally:
            worker.should_exit = True
            thread.join(PATIENCE)


@contextmanager
def program(*arguments):
    """`harken serve`, as a process and its address."""
    command = [sys.executable, "-m", "harken", "serve", "--port", "0", "--max-load", "0"]
    command += map(str, arguments)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line + process.stderr.read()
            yield process, Address(re.search(r"http\S+", line)[0])
        finally:
            process.kill()


def start(socket, **fields):
    fields = {"signal": "start", "sample_rate": RATE, "continuous_decoding": True} | fields
    socket.send(json.dumps({name: value for name, value in fields.items() if value is not None}))
    return receive(socket)


def receive(socket):
    return json.loads(socket.recv(PATIENCE))


def replies(socket):
    found = [receive(socket)]
    while found[-1]["status"] == "ok" and found[-1]["type"] != "speech_end":
        found.append(receive(socket))
    return found


def best(messages, kind="final_result"):
    return [json.loads(message["nbest"])[0] for message in messages if message.get("type") == kind]


def texts(messages, kind="final_result"):
    return [entry["sentence"] for entry in best(messages, kind) if entry["sentence"]]


def as_bytes(samples):
    return (samples * 32767).astype("<i2").tobytes()


def spoken(*script):
    return as_bytes(MODEL.play(script)[0])


def packets(data, size=1600):
    return [data[first : first + size] for first in range(0, len(data), size)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value
