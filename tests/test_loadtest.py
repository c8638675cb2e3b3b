import json
import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving import MODEL, serving
from tones import tone_recognizer

from harken.server.loadtest_outcome import Outcome, most_streams
from harken.server.options import Access


@pytest.fixture
def recording(tmp_path):
    MODEL.record(tmp_path / "a.wav", ["go left right stop " * 2, 0.04])
    return tmp_path / "a.wav"


def test_it_plays_in_real_time_and_its_latency_holds_the_servers_delay(cli, recording):
    class Slow(type(MODEL)):
        def run(self, graph, *inputs):
            time.sleep(0.15 * (graph == "encoder"))
            return super().run(graph, *inputs)

    with serving(tone_recognizer(Slow(["go left right stop"]))) as server:
        began = time.monotonic()
        arguments = "--streams 3 --seconds 3 --utterance-seconds 3 --ramp-seconds 0 --json"
        status, (line,), _ = cli("loadtest", server.url, recording, *arguments.split())
        assert time.monotonic() - began > 2.9
        assert server.metric("audio_seconds_total", kind="stream") > 3
    figures = json.loads(line)
    assert (status, figures["refused"], figures["failed"]) == (0, 0, 0)
    assert 0 < figures["held"] <= 3
    assert 150 <= figures["final_ms"]["p50"] <= figures["final_ms"]["p99"]
    assert figures["partial_ms"] is None or figures["partial_ms"]["p50"] >= 150


def test_refusals_are_counted_and_are_no_failure(cli, recording):
    with serving(cost=0.4, max_load=0.01) as server:
        arguments = "--streams 4 --seconds 2 --utterance-seconds 2 --ramp-seconds 0"
        status, (header, row), _ = cli("loadtest", server.ws, recording, *arguments.split())
        counts = dict(zip(header.split(), row.split(), strict=False))
        assert (status, counts["streams"], counts["failed"]) == (0, "4", "0")
        assert int(counts["refused"]) == server.metric("refusals_total", code="busy") >= 2


@given(st.integers(0, 5000), st.integers(1, 500))
def test_the_search_finds_the_most_streams(truth, first):
    assert truth / 1.06 - 1 < most_streams(lambda streams: streams <= truth, first) <= truth


def test_percentiles_and_the_bound():
    outcome = Outcome(1, 1.0, final=[n / 1000 for n in range(101)])
    assert outcome.figures()["final_ms"] == {"p50": 50, "p95": 95, "p99": 99}
    assert outcome.holds(96) and not outcome.holds(94)
    outcome.refused = 1
    assert not outcome.holds(96)


def test_a_mistake_gets_one_line(cli, recording):
    with serving(access=Access(api_key="k")) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for arguments, cause in [
            ([server.ws, recording], "give its --api-key"),
            ([server.ws, recording, "--api-key", "k", "--method", "rescore"], "no head"),
            ([f"127.0.0.1:{closed.getsockname()[1]}", recording], "nothing listens there"),
            ([server.ws, "missing.wav"], "missing.wav: No such file"),
            ([server.ws], "name some recordings"),
            ([server.ws, recording, "--streams", "0"], "--streams"),
        ]:
            status, out, (error,) = cli("loadtest", *arguments)
            assert status and not out and cause in error
