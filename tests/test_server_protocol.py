"""WeNet's WebSocket protocol, with a model that hears tones, so true texts and times are known."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import write_audio
from serving import (
    END,
    MODEL,
    PATIENCE,
    ROOT,
    as_bytes,
    best,
    packets,
    receive,
    replies,
    serving,
    spoken,
    start,
    texts,
)
from tones import RATE, ToneModel, decode_live, tone_recognizer
from websockets.exceptions import ConnectionClosedOK

from harken.audio import resample
from harken.runtime.result import Alternative, Segment
from harken.runtime.words import Word
from harken.server import conversation
from harken.server.sources import ClientAudio
from harken.server.wenet_messages import final_result


@pytest.fixture(scope="module")
def server():
    with serving() as address:
        yield address


def test_wenets_own_exchange_with_a_whole_file_in_one_frame(server):
    samples, times = MODEL.play([0.4, "go", 0.2, "left", 0.4])
    with server.connect() as socket:
        socket.send('{"signal": "start", "nbest": 1, "continuous_decoding": false}')
        assert receive(socket) == {"status": "ok", "type": "server_ready"}
        socket.send(as_bytes(resample(samples, RATE, 16000)))
        socket.send(END)
        *_, final, end = replies(socket)
        with pytest.raises(ConnectionClosedOK):
            socket.recv(PATIENCE)
    assert (final["type"], end) == ("final_result", {"status": "ok", "type": "speech_end"})
    ((sentence, pieces),) = (entry.values() for entry in json.loads(final["nbest"]))
    assert sentence == "go left" and [piece["word"] for piece in pieces] == ["go", "left"]
    assert [p["start"] for p in pieces] == pytest.approx([1000 * t for t, _ in times], abs=50)
    assert {type(piece[key]) for piece in pieces for key in ("start", "end")} == {int}


@pytest.mark.parametrize("chunk_ms", [160, 640, 1280])
def test_a_chunks_text_comes_with_its_last_sample(server, chunk_ms):
    chunk = 2 * RATE * chunk_ms // 1000
    audio = spoken("go", chunk_ms / 1000 - 0.12, "left", 2)
    with server.started(chunk_ms=chunk_ms, endpoint_ms="is ignored") as socket:
        for number, text in enumerate(["go", "go left"][: 1 + (chunk_ms < 1000)]):
            for packet in packets(audio[number * chunk : (number + 1) * chunk], 320):
                socket.send(packet)
            reply = receive(socket)
            assert texts([reply], "partial_result") + texts([reply]) == [text]
            assert reply["audio_ms"] == (number + 1) * chunk_ms


def test_an_endpoint_ends_the_stream_unless_it_is_continuous(server, monkeypatch):
    monkeypatch.setattr(conversation, "LINGER_SECONDS", PATIENCE)
    audio = spoken("go", 2, "stop", 2)
    assert texts(server.converse([audio])) == ["go", "stop"]
    with server.started(continuous_decoding=None) as socket:
        socket.send(audio)
        assert texts(replies(socket)) == ["go"]
        socket.send(END)  # The connection is still open for a client that has not yet noticed.


def test_five_seconds_of_nothing_end_a_single_utterance(server):
    with server.started(continuous_decoding=False) as socket:
        socket.send(spoken(7, "go"))
        assert best(replies(socket)) == [{"sentence": "", "word_pieces": []}]
    assert texts(server.converse([spoken(4, "go " * 20)], continuous_decoding=False)) == [
        " ".join(["go"] * 20)
    ]
    assert best(server.converse([spoken(7, "go")]))[0]["word_pieces"][0]["start"] > 6900


@settings(max_examples=12)
@given(st.integers(161, 40_001), st.sampled_from([0, 200, 640, 3000]), st.integers(0, 99))
def test_frames_of_any_size_give_the_librarys_text(server, size, chunk_ms, seed):
    pauses = np.random.default_rng(seed).exponential(0.7, 5)
    samples, _ = MODEL.play([part for pause in pauses for part in ("go left", pause)])
    expected = decode_live(tone_recognizer(MODEL, chunk_ms=chunk_ms), samples).segments
    heard = server.converse(packets(as_bytes(samples) + b"\x01", size), chunk_ms=chunk_ms)
    assert texts(heard) == [segment.text for segment in expected]


@pytest.mark.parametrize("samples", [0, 1, 399, 1359])
def test_short_audio_gives_empty_text(server, samples):
    *results, end = server.converse([bytes(2 * samples)], sample_rate=None)
    assert (best(results), end["type"]) == ([{"sentence": "", "word_pieces": []}], "speech_end")


@pytest.mark.parametrize("encoding", ["mulaw", "alaw"])
def test_telephone_bytes_mean_what_ffmpeg_says(encoding):
    codec = av.CodecContext.create(f"pcm_{encoding}", "r")
    codec.sample_rate, codec.layout = RATE, "mono"
    (frame,) = codec.decode(av.Packet(bytes(range(256))))
    audio = ClientAudio(encoding, RATE)
    audio.buffer += bytes(range(256))
    assert audio.take()[0].tolist() == frame.to_ndarray()[0].tolist()


@pytest.mark.parametrize(
    ("encoding", "suffix", "codec", "rate"),
    [
        ("mulaw", "ul", "pcm_mulaw", 8000),
        ("alaw", "al", "pcm_alaw", 8000),
        ("float", "", "", 44100),
    ],
)
def test_other_encodings_and_rates(server, tmp_path, encoding, suffix, codec, rate):
    samples = resample(MODEL.play([0.2, "left stop", 0.2])[0], RATE, rate)
    data = samples.astype("<f4").tobytes()
    if codec:
        data = write_audio(tmp_path / f"a.{suffix}", samples, rate, codec).read_bytes()
    heard = server.converse(packets(data, 1001), encoding=encoding, sample_rate=rate)
    assert texts(heard) == ["left stop"]


class Doubtful(ToneModel):
    def run(self, graph, *inputs):
        outputs = super().run(graph, *inputs)
        return [outputs[0] / 3] if graph == "ctc" else outputs


def test_a_stream_has_its_own_method_hotwords_and_nbest():
    audio, model = spoken("go left"), Doubtful(["go left right stop"])
    decode_live(tone_recognizer(model, method="ctc-beam"), MODEL.play(["go"])[0])  # Compiles it.
    with serving(tone_recognizer(model)) as server:
        with server.connect() as socket:
            ready = start(socket, method="ctc-beam", hotwords={"stop": 5, "zebra": 1})
            socket.send(audio)
            socket.send(END)
            assert "stop" in texts(replies(socket))[0]
        *_, final, _ = server.converse([audio], method="ctc-beam", nbest=3)
    assert ready["unspellable_hotwords"] == ["zebra"]
    sentences = [entry["sentence"] for entry in json.loads(final["nbest"])]
    assert sentences[0] == "go left" and len(set(sentences)) == 3


def test_other_hypotheses_take_their_times_from_the_best():
    words = [Word("go", 1.0, 1.2, 1), Word("left", 1.5, 1.9, 1)]
    others = [Alternative("go left", 0), Alternative("go right", -1)]
    message = final_result(Segment(1, 1.9, "go left", words, True, others, (0, 3), []), 3)
    assert json.loads(json.loads(message)["nbest"])[1]["word_pieces"] == [
        {"word": "go", "start": 1000, "end": 1200},
        {"word": "right", "start": 1500, "end": 1900},
    ]


GO = '{"signal": "start"}'


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([b"\0\0"], "first"),
        ([END], "first"),
        (["{"], "must be JSON"),
        (["[" * 100_000], "must be JSON"),
        (['{"signal": ["start"]}'], "must be JSON"),
        (['{"signal": "start", "nbest": "1"}'], "nbest"),
        (['{"signal": "start", "continuous_decoding": 1}'], "continuous_decoding"),
        (['{"signal": "start", "sample_rate": 0}'], "sample_rate"),
        (['{"signal": "start", "encoding": "mp3"}'], "'mulaw'"),
        (['{"signal": "start", "method": "rescore"}'], "no head for rescore"),
        (['{"signal": "start", "hotwords": "pyproject.toml"}'], "valid list"),
        (['{"signal": "start", "hotwords": ["go"]}'], "need a beam search"),
        (['{"signal": "start", "hotwords": ["\\ud800"]}'], "hotwords"),
        ([json.dumps({"signal": "start", "hotwords": [0] * 300_000})], "5,000 hotwords"),
        ([" " * 1_000_001], "1,000,000 characters"),
        ([GO, GO], "has started"),
        (['{"signal": "start", "encoding": "float"}', b"\xff" * 64_000], "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_and_changes_no_other_stream(server, frames, cause):
    audio = spoken("go left right stop " * 3)
    with server.started() as bystander, server.connect() as socket:
        bystander.send(audio[:12_001])
        for frame in frames:
            socket.send(frame)
        assert cause in replies(socket)[-1]["message"]
        with pytest.raises(ConnectionClosedOK):
            socket.recv(PATIENCE)
        bystander.send(audio[12_001:])
        bystander.send(END)
        assert texts(replies(bystander)) == [" ".join(["go left right stop"] * 3)]


def test_a_fault_in_opening_a_stream_is_told(server, monkeypatch, caplog):
    monkeypatch.setattr(server.service.recognizer, "open_stream", lambda *_, **__: 1 / 0)
    with server.connect() as socket:
        assert start(socket)["code"] == "server_error"
    assert "ZeroDivisionError" in caplog.text


def test_a_stream_that_a_shutdown_ends_is_told_so():
    with ExitStack() as stack:
        with serving() as stopping:
            socket = stack.enter_context(stopping.started())
            socket.send(spoken("go", 0.6))
            receive(socket)
        heard = replies(socket)
    assert texts(heard) == ["go"] and heard[-1]["interrupted"] is True


def test_many_streams_at_once_keep_their_own_texts(server):
    random = np.random.default_rng(0)
    said = [" ".join(random.choice(["go", "left", "right", "stop"], 30)) for _ in range(24)]
    with ThreadPoolExecutor(len(said)) as pool:
        heard = pool.map(lambda text: texts(server.converse(packets(spoken(text)))), said)
        assert list(heard) == [[text] for text in said]


def test_the_example_captions_both_sides_of_a_call(server, tmp_path):
    sides = [MODEL.play(script)[0] for script in (["go left", 3.88, "stop"], [2, "right", 2.12])]
    call = write_audio(tmp_path / "call.wav", np.stack(sides), RATE, "pcm_mulaw")
    command = [sys.executable, ROOT / "examples/caption_call.py", call, "--url", server.ws]
    printed = subprocess.check_output([*command, "--speed", "20"], text=True, timeout=PATIENCE)
    assert sorted(printed.splitlines()) == [
        "00:00 agent: go left",
        "00:01 caller: right",
        "00:04 agent: stop",
    ]
