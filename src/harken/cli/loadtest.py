"""`harken loadtest`"""

import re
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from harken.cli.console import console, report
from harken.cli.serve import ApiKey
from harken.cli.status import progress_bar
from harken.errors import HarkenError, needs_extra
from harken.runtime.method_table import Method

POSITIVE = Parameter(validator=validators.Number(gt=0, lte=1_000_000))
HEADER = "streams    held refused  failed  partial ms: p50   p95   p99  final ms: p50   p95   p99"
# Past this share of the bound, the tester itself spoils the figures.
TESTER_SHARE = 0.2


def loadtest(
    url: str,
    /,
    *audio: Path,
    streams: Annotated[int, POSITIVE] = 10,
    seconds: Annotated[float, Parameter(validator=validators.Number(gte=1, lte=1e6))] = 30,
    utterance_seconds: Annotated[float | None, POSITIVE] = None,
    ramp_seconds: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1e6))] = 10,
    packet_ms: Annotated[int, Parameter(validator=validators.Number(gte=10, lte=500))] = 100,
    chunk_ms: int | None = None,
    method: Method | None = None,
    search: bool = False,
    bound_ms: Annotated[float, POSITIVE] = 300,
    api_key: ApiKey = None,
    json: bool = False,
) -> int:
    """Play speech to a server in real time, on many streams, and report the latency of its text.

    Parameters
    ----------
    url
        The server, such as ws://127.0.0.1:10086.
    audio
        Recordings of speech. Each connection plays one.
    streams
        How many play at once. A search starts from this.
    seconds
        How long they all play at once. Each connects again after every utterance.
    utterance_seconds
        Play utterances of this length, cut from anywhere in the recordings.
    ramp_seconds
        The streams' starts are spread over this time before that, and their ends after it.
    packet_ms
        Audio in each frame.
    chunk_ms
        Ask for this chunk size, and not the server's own.
    method
        Ask for this search, and not the server's own.
    search
        Find the most streams of which none is refused, with both p95s within the bound.
    bound_ms
        The bound for the search.
    api_key
        The server's key.
    json
        Print an object for each trial.
    """
    if not audio:
        raise HarkenError("name some recordings of speech after the server's address")
    with needs_extra("serve", "a load test"):
        from harken.server.loadtest import Traffic, read_recording, run_load
        from harken.server.loadtest_outcome import most_streams

    url = re.sub("^http", "ws", url) if "://" in url else f"ws://{url}"
    start = {k: v for k, v in {"chunk_ms": chunk_ms, "method": method}.items() if v is not None}
    times = seconds, utterance_seconds, ramp_seconds, packet_ms
    traffic = Traffic(url, list(map(read_recording, audio)), *times, start, api_key)
    failures: list[int] = []

    def holds(count: int) -> bool:
        with progress_bar(f"playing {count} streams for {seconds + 2 * ramp_seconds:g} s"):
            outcome = run_load(traffic, count)
        figures = outcome.figures()
        if not (json or failures):
            print(HEADER)
        print(dumps(figures) if json else _row(figures), flush=True)
        failures.append(figures["failed"])
        for cause, times in outcome.failures.most_common(3):
            report(f"{times} failed: {cause}")
        if (late := figures["tester_ms"]) and late["p95"] > TESTER_SHARE * bound_ms:
            console.print(
                f"The tester itself was {late['p95']:.0f} ms late at p95; give it a core."
            )
        return outcome.holds(bound_ms)

    if not search:
        holds(streams)
        return int(any(failures))
    most = most_streams(holds, streams)
    found = {"most_streams": most, "bound_ms": bound_ms}
    print(dumps(found) if json else f"{most} streams keep p95 within {bound_ms:g} ms")
    return 0


def _row(figures: dict[str, Any]) -> str:
    row = "{streams:7} {held:7.1f} {refused:7} {failed:7}".format_map(figures)
    for name, width in ("partial_ms", 16), ("final_ms", 14):
        first, *others = [f"{ms:.0f}" for ms in (figures[name] or {}).values()] or ["-"] * 3
        row += f" {first:>{width}}" + "".join(f" {text:>5}" for text in others)
    return row
