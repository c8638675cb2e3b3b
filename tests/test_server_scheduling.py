"""Batches, their order, and the measure of load. No test here depends on how long a step takes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving import (
    END,
    MODEL,
    PATIENCE,
    receive,
    replies,
    serving,
    spoken,
    start,
    texts,
    wait_until,
)
from tones import RATE, ToneModel, tone_recognizer

import harken
from harken.server import choices
from harken.server.load import Load
from harken.server.scheduler import Scheduler
from harken.server.session import Session
from harken.server.sources import ClientAudio

CHUNK = spoken("go", 0.52)


class Watched(ToneModel):
    """Notes each batch's size, and keeps the calls that `holds` picks waiting for `release`."""

    def __init__(self, holds=lambda samples: False):
        super().__init__(["go left right stop"])
        self.batches, self.holds = [], holds
        self.entered, self.release = threading.Event(), threading.Event()

    def run(self, graph, *inputs):
        if graph == "encoder":
            self.batches.append(len(inputs[0]))
            if self.holds(inputs[0]):
                self.entered.set()
                assert self.release.wait(PATIENCE)
        return super().run(graph, *inputs)


def session_of(recognizer, data, ended=False):
    audio = ClientAudio("int16", RATE)
    audio.buffer += data
    audio.ended = ended
    return Session(recognizer, recognizer.open_stream(), audio)


def first_updates(sessions, batch_size, patience):
    """Who is answered in which order, if all are offered at the same moment."""

    async def run():
        scheduler, order = Scheduler(batch_size, lambda: patience, lambda turn: None), []

        async def note(name):
            await sessions[name].updates.get()
            order.append(name)

        waiting = asyncio.gather(*map(note, sessions))
        with scheduler._changed:
            for session in sessions.values():
                scheduler.offer(session)
        await asyncio.wait_for(waiting, PATIENCE)
        scheduler.stop()
        return order

    return asyncio.run(run())


@pytest.mark.parametrize(("count", "patience", "batches"), [(8, 1e6, [4, 4]), (3, 0.01, [3])])
def test_a_batch_goes_when_it_is_full_or_at_its_deadline(count, patience, batches):
    recognizer = tone_recognizer(model := Watched())
    first_updates({n: session_of(recognizer, CHUNK) for n in range(count)}, 4, patience)
    assert model.batches == batches


def test_ends_go_first_and_recordings_last():
    recognizer = tone_recognizer(MODEL)
    sessions = {
        "recording": session_of(recognizer, CHUNK * 3000, ended=True),
        "chunk": session_of(recognizer, CHUNK),
        "end": session_of(recognizer, spoken("go"), ended=True),
    }
    assert first_updates(sessions, 1, 0) == ["end", "chunk", "recording"]


def test_recordings_rest_while_other_threads_need_the_time_and_live_audio_does_not():
    recognizer, share, turns = tone_recognizer(MODEL), 1e-9, []

    async def run():
        nonlocal share
        scheduler = Scheduler(1, lambda: 0, turns.append, lambda: share)
        scheduler.offer(recording := session_of(recognizer, CHUNK * 300, ended=True))
        await recording.updates.get()
        for _ in range(3):
            scheduler.offer(live := session_of(recognizer, CHUNK))
            await live.updates.get()
        assert sum(turn.spare for turn in turns) == 1
        share = 1
        await recording.updates.get()
        scheduler.stop()

    asyncio.run(asyncio.wait_for(run(), PATIENCE))


def test_a_search_that_is_being_built_holds_up_no_other_opening(monkeypatch):
    building, built = threading.Event(), threading.Event()
    monkeypatch.setattr(choices, "warm_up", lambda _: (building.set(), built.wait(PATIENCE)))
    with serving(tone_recognizer(MODEL, method="ctc-beam")) as server, ThreadPoolExecutor() as pool:
        held = pool.submit(server.converse, [CHUNK], method="ctc-greedy")
        assert building.wait(PATIENCE)
        assert texts(server.converse([CHUNK], language="en", hotwords=["go"])) == ["go"]
        assert not held.done()
        built.set()
        assert texts(held.result()) == ["go"]


def test_audio_gets_no_turn_until_it_fills_a_chunk():
    session = session_of(recognizer := tone_recognizer(MODEL), CHUNK)
    session.take_audio()
    recognizer.step([session.stream])
    assert session.report().partial == "go"
    session.source.buffer += CHUNK[:-1]
    assert not session.needs_turn()
    session.source.buffer += CHUNK[-1:]
    assert session.needs_turn()


def is_whole(samples):
    return samples.shape[1] > RATE


@pytest.mark.parametrize("slow", ["upload", "whole utterance", "final model"])
def test_slow_work_holds_up_no_live_stream(slow, tmp_path):
    model, script = Watched(is_whole), ["stop", 0.4, "left " * 9]
    model.record(tmp_path / "a.wav", script)
    final = slow == "final model"
    recognizer = tone_recognizer(MODEL, model) if final else tone_recognizer(model)

    def work():
        if slow != "upload":
            return texts(server.converse([spoken(*script)], chunk_ms=640 * final))[0]
        with openai.OpenAI(base_url=f"{server.url}/v1", api_key="any") as client:
            return client.audio.transcriptions.create(model="any", file=tmp_path / "a.wav").text

    with serving(recognizer) as server, ThreadPoolExecutor() as pool:
        held = pool.submit(work)
        assert model.entered.wait(PATIENCE)
        with server.started() as socket:
            socket.send(CHUNK)
            assert texts([receive(socket)], "partial_result") == ["go"] and not held.done()
            model.release.set()
            socket.send(END)
            assert texts(replies(socket)) == ["go"]
        assert held.result(PATIENCE) == "stop" + " left" * 9


def test_hotwords_that_the_final_model_cannot_take_are_refused_at_the_start():
    final = ToneModel(["go"])
    final.spec.decoding["method"] = "ctc-greedy"  # As wav2vec 2.0 has it.
    recognizer = tone_recognizer(MODEL, final, method="ctc-beam")
    with serving(recognizer) as server, server.connect() as socket:
        assert "final model's is greedy" in start(socket, hotwords=["go"])["message"]


def test_clients_that_send_recordings_take_no_live_place():
    model = Watched(lambda samples: True)
    with serving(tone_recognizer(model), cost=0.4, max_load=0.8) as server:
        with ThreadPoolExecutor(6) as pool:
            heard = []
            for count in range(1, 7):
                heard.append(pool.submit(server.converse, [spoken("go", 150)]))
                wait_until(lambda count=count: len(server.service._quick.ahead) == count)
            model.release.set()
        assert [texts(each.result()) for each in heard] == [["go"]] * 6


def test_work_that_outlasts_a_shutdown_is_refused():
    model = Watched(lambda samples: True)
    with (
        ThreadPoolExecutor() as pool,
        serving(tone_recognizer(model), shutdown_seconds=0) as server,
    ):
        held = pool.submit(server.converse, [CHUNK])
        held.add_done_callback(lambda _: model.release.set())
        assert model.entered.wait(PATIENCE)
    assert held.result()[-1]["message"] == "the server is shutting down"


def test_a_fault_in_the_model_fails_its_batch_and_the_server_goes_on(caplog):
    model = Watched(lambda samples: 1 / 0)
    with serving(tone_recognizer(model)) as server:
        assert server.converse([CHUNK])[-1]["code"] == "server_error"
        model.holds = lambda samples: False
        assert texts(server.converse([CHUNK])) == ["go"]
    assert "ZeroDivisionError" in caplog.text


@given(st.floats(0.001, 0.1), st.floats(0.1, 10))
def test_admission_by_load_settles_at_its_target_from_any_first_guess(cost, error):
    now, streams = 0.0, 0
    load = Load(error * cost, lambda: now)
    for _ in range(2500):
        streams = max(int(0.8 / load.cost), 2)
        busy = min(streams * cost, 1) * 0.5
        now += 0.5
        load.record(busy, busy / cost)
    assert streams == pytest.approx(0.8 / cost, rel=0.02, abs=1.01)
    now += 600
    assert load.cost == pytest.approx(error * cost)


def test_streams_whose_rescoring_is_still_to_come_do_not_let_in_too_many():
    now, costs = 0.0, []
    load = Load(0.026, lambda: now)
    for tick in range(1, 1200):  # 40 streams cost 0.02 each, half of it every 30 s.
        now += 0.1
        load.record(0.04, 4.0, 0.04)
        if tick % 300 == 0:
            load.record(12.0, 0.0, -12.0)
        costs.append(load.cost)
    assert min(costs) > 0.95 * 0.02
    assert costs[250] < 1.1 * 0.02, "and it is not long too cautious"


def test_a_turn_tells_how_much_more_audio_waits_for_its_segment_to_close():
    session, turns = session_of(tone_recognizer(Watched()), CHUNK + CHUNK), []

    async def run():
        scheduler = Scheduler(4, lambda: 0, turns.append)
        scheduler.offer(session)
        while session.source.waiting:
            await asyncio.sleep(0.01)
        session.source.ended = True
        scheduler.offer(session)
        while not (await session.updates.get()).finished:
            pass
        scheduler.stop()

    asyncio.run(asyncio.wait_for(run(), PATIENCE))
    assert turns[0].opened_seconds == pytest.approx(turns[0].audio_seconds) == 1
    assert sum(turn.opened_seconds for turn in turns) == pytest.approx(0)


@pytest.mark.parametrize("vad", [False, True])
def test_the_quick_partial_text_is_the_open_segments(speech, vad):
    recognizer = harken.load(threads=1, method="ctc-greedy", vad=vad)
    stream, samples, seen = recognizer.open_stream(), speech[0][0], set()
    for packet in np.array_split(samples, 12):
        stream.accept(packet, 16000)
        assert stream.ready == recognizer.step([stream])
        assert stream.partial_text() == (stream.partial().text if stream.partial() else "")
        seen.add(stream.partial_text())
    assert len(seen) > 2
