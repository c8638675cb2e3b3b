"""Live streams that one core holds through the server, its overload, and its memory. Linux only.

The server gets the first core and the clients the others. Arguments that this script does not
know, such as --model, go to `harken serve`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from socket import SHUT_RDWR

import numpy as np
import psutil
from live_load import cpu_name
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from harken.cli.demo import CORPUS
from harken.server.loadtest import Traffic, read_recording, run_load
from harken.server.loadtest_outcome import Outcome, most_streams

UTTERANCE_SECONDS = {"commands": 3, "dictation": 15, "meetings": 1e6}
HEADER = "| streams | held | refused | failed | partial p50, p95, p99 | final p50, p95, p99 | CPU |"


@contextmanager
def server(options: list[str]) -> Iterator[tuple[psutil.Process, str]]:
    first, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [first])
    command = [sys.executable, "-m", "harken", "serve", "--port", "0", "--threads", "1", *options]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        os.sched_setaffinity(0, others or [first])
        try:
            if not (found := re.search(r" at http(\S+)", line := process.stderr.readline())):
                sys.exit(line)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr]).start()
            yield process, f"ws{found[1]}"
        finally:
            process.terminate()
            process.wait()


def trial(process: psutil.Process, traffic: Traffic, streams: int) -> Outcome:
    """Its CPU is in ms for each second of audio, and is rough where streams were refused."""
    before = sum(process.cpu_times()[:2])
    outcome = run_load(traffic, streams)
    figures, seconds = outcome.figures(), traffic.seconds + traffic.ramp_seconds
    spent = 1000 * (sum(process.cpu_times()[:2]) - before) / (max(figures["held"], 1) * seconds)
    cells = [figures[name] for name in ("streams", "held", "refused", "failed")]
    for name in ("partial_ms", "final_ms"):
        cells.append(", ".join(f"{ms:.0f}" for ms in (figures[name] or {}).values()))
    late = figures["tester_ms"] and figures["tester_ms"]["p95"]
    print("|", *(f"{cell} |" for cell in cells), f"{spent:.2f} | clients' p95: {late}", flush=True)
    return outcome


def drop_connections(traffic: Traffic, count: int, seconds: float) -> None:
    """Each sends a second of speech, and then vanishes."""
    began = time.monotonic()
    for number in range(1, count + 1):
        with suppress(ConnectionClosed, OSError), connect(traffic.url, proxy=None) as client:
            client.send(json.dumps({"signal": "start"}))
            client.recv()
            client.send(traffic.recordings[0][:32_000])
            time.sleep(max(began + seconds * number / count - time.monotonic(), 0))
            client.socket.shutdown(SHUT_RDWR)


def memory(process: psutil.Process, traffic: Traffic, streams: int, minutes: float) -> None:
    traffic, sizes = replace(traffic, seconds=60 * minutes), []
    with ThreadPoolExecutor() as pool:
        kinds = [replace(traffic, utterance_seconds=s) for s in UTTERANCE_SECONDS.values()]
        loads = [pool.submit(run_load, kind, max(streams // 3, 1)) for kind in kinds]
        dropping = pool.submit(drop_connections, traffic, 1000, 60 * minutes)
        time.sleep(traffic.ramp_seconds)
        for _ in range(120):
            time.sleep(traffic.seconds / 120)
            sizes.append(process.memory_info().rss / 2**20)
    dropping.result()
    sixths = np.median(np.reshape(sizes, (6, -1)), axis=1)
    print(f"MB in each sixth of {minutes:g} minutes:", ", ".join(f"{mb:.0f}" for mb in sixths))
    for name, load in zip(UTTERANCE_SECONDS, loads, strict=True):
        print(name, json.dumps(load.result().figures()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--audio", type=Path, nargs="+", default=[CORPUS / "train-john.opus"])
    parser.add_argument("--kinds", nargs="*", choices=UTTERANCE_SECONDS, default=UTTERANCE_SECONDS)
    parser.add_argument("--streams", type=int, default=64, help="where the search starts")
    parser.add_argument("--no-search", action="store_true", help="take --streams as the capacity")
    parser.add_argument("--no-overload", action="store_true")
    parser.add_argument("--seconds", type=float, default=30, help="of each trial at full load")
    parser.add_argument("--ramp-seconds", type=float, default=15)
    parser.add_argument("--packet-ms", type=int, default=100)
    parser.add_argument("--bound-ms", type=float, default=300)
    parser.add_argument("--peer-rtf", type=float, help="a peer's, on this machine with no server")
    parser.add_argument("--memory-minutes", type=float, default=0, help="at 70%% of the capacity")
    given, options = parser.parse_known_args()
    recordings = [read_recording(path) for path in given.audio]
    print(cpu_name(), *options)
    with server(options) as (process, url):
        traffic = Traffic(url, recordings, given.seconds, None, given.ramp_seconds, given.packet_ms)
        most = {}
        for kind in given.kinds:
            load = replace(traffic, utterance_seconds=UTTERANCE_SECONDS[kind])

            def holds(streams: int, load: Traffic = load) -> bool:
                return trial(process, load, streams).holds(given.bound_ms)

            print(f"\n{kind}\n{HEADER}")
            if given.no_search:
                most[kind] = given.streams
                print("holds" if holds(given.streams) else "does not hold")
            else:
                most[kind] = most_streams(holds, given.streams)
                print(f"{kind}: {most[kind]} streams keep p95 within {given.bound_ms:g} ms")
            if given.peer_rtf:
                print(f"{most[kind] * given.peer_rtf:.2f} times what the peer's RTF allows")
            if not given.no_overload:
                print("twice as many:")
                holds(2 * max(most[kind], 1))
        if given.memory_minutes:
            streams = round(0.7 * min(most.values(), default=given.streams))
            memory(process, traffic, streams, given.memory_minutes)


if __name__ == "__main__":
    main()
