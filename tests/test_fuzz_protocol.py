"""Whatever a client sends, it gets its text or a clear refusal, and the server logs nothing.

A longer run with fresh seeds: `HARKEN_FUZZ=2000 pytest tests/test_fuzz_protocol.py`.
"""

import http.client
import io
import json
import os
import wave
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st
from serving import END, MODEL, PATIENCE, replies, serving, spoken, texts, wait_until
from tones import RATE, tone_recognizer
from websockets.exceptions import ConnectionClosed

from harken.audio import resample
from harken.server.sources import G711

CASES = int(os.environ.get("HARKEN_FUZZ", 0))
fuzz = settings(
    max_examples=CASES or 40, derandomize=not CASES, suppress_health_check=list(HealthCheck)
)

WORDS = st.sampled_from(["go", "left", "right", "stop"])
TEXT = st.text(st.characters(exclude_categories=()), max_size=12)  # With lone surrogates.
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
LIKELY = {
    "nbest": st.integers(1, 10**20),
    "chunk_ms": st.integers(0, 60_000),
    "method": st.sampled_from(["ctc-greedy", "ctc-beam", "ctc-beam", "rescore"]),
    "language": st.sampled_from(["en", "en-GB", "eng", "de", "other"]),
    "speaker": TEXT,
}
START = LIKELY | {
    "continuous_decoding": st.booleans(),
    "sample_rate": st.sampled_from([1000, RATE, 16000, 768_000]) | st.integers(1000, 48_000),
    "encoding": st.sampled_from(["int16", "float", "mulaw", "alaw"]),
    "hotwords": st.lists(WORDS | TEXT, max_size=3)
    | st.dictionaries(WORDS | TEXT, st.floats(-100, 100) | st.floats() | st.integers(), max_size=3),
}
FORM = LIKELY | {
    "response_format": st.sampled_from(["json", "text", "srt", "vtt", "verbose_json"]),
    "stream": st.sampled_from(["true", "false"]),
    "keywords[]": WORDS | TEXT,
    "languages[]": LIKELY["language"],
    "timestamp_granularities[]": st.sampled_from(["word", "segment"]),
    **dict.fromkeys(["model", "prompt", "temperature", "hotwords"], TEXT),
}


@st.composite
def fields(draw, likely):
    """Some of the fields, of which one may hold anything."""
    names = draw(st.lists(st.sampled_from(sorted(likely)), max_size=5))
    chosen = [(name, draw(likely[name])) for name in names]
    return chosen + draw(st.lists(st.tuples(st.sampled_from([*likely, "file"]), ANY), max_size=1))


STARTS = fields(START).map(lambda pairs: json.dumps({"signal": "start"} | dict(pairs)))
SPEECH = spoken("go left", 1.2, "stop")
AUDIO = st.binary(max_size=64) | st.slices(len(SPEECH)).map(lambda cut: SPEECH[cut])
FRAMES = AUDIO | AUDIO | st.just(END) | STARTS | st.text(max_size=20) | ANY.map(json.dumps)


@pytest.fixture(scope="module")
def server():
    with serving(tone_recognizer(MODEL, method="ctc-beam")) as address:
        yield address
        service = address.service
        wait_until(lambda: not (service.connections or service.uploads or service.live))


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


def check_refusal(code, message):
    event(f"refused as {code}")
    assert code in ("invalid_request", "too_large") and 0 < len(message) < 1000


@fuzz
@given(STARTS | STARTS | FRAMES, st.lists(FRAMES, max_size=4) | st.lists(AUDIO, max_size=4))
def test_frames_in_any_order_end_in_a_final_text_or_a_refusal(server, first, others):
    with server.connect() as socket:
        with suppress(ConnectionClosed):
            for frame in [first, *others, END]:
                socket.send(frame)
        *earlier, last = replies(socket)
        assert list(socket) == [] and socket.close_code == 1000
    kinds = [message["type"] for message in earlier]
    assert kinds[:1] in ([], ["server_ready"])
    assert all(json.loads(message["nbest"])[0].keys() >= {"sentence"} for message in earlier[1:])
    if last["status"] == "failed":
        check_refusal(last["code"], last["message"])
    else:
        assert kinds[-1] == "final_result" and last == {"status": "ok", "type": "speech_end"}


def encoded(samples, encoding):
    if encoding == "float":
        return samples.astype("<f4").tobytes()
    whole = (32767 * samples).astype("<i2")
    if encoding == "int16":
        return whole.tobytes()
    order = np.argsort(G711[encoding])  # test_server_protocol.py checks the table against FFmpeg.
    return order[np.searchsorted(G711[encoding][order], whole)].astype("u1").tobytes()


@fuzz
@given(
    st.lists(WORDS, min_size=1, max_size=6).map(" ".join),
    START["encoding"],
    st.sampled_from([RATE, 11_025, 16_000, 44_100]),
    st.sampled_from([0, 40, 640]),
    st.lists(st.floats(0, 1), max_size=12),
)
def test_any_cut_of_any_encoding_gives_what_was_said(server, said, encoding, rate, chunk_ms, cuts):
    data = encoded(resample(MODEL.play([0.2, said, 0.2])[0], RATE, rate), encoding)
    edges = [round(share * len(data)) for share in sorted([0, *cuts, 1])]
    frames = [data[first:last] for first, last in pairwise(edges)]
    heard = server.converse(frames, encoding=encoding, sample_rate=rate, chunk_ms=chunk_ms)
    assert texts(heard) == [said]


def wav_of(data):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(data)
    return file.getvalue()


def form_of(pairs, audio):
    parts = [(f'name="{name}"', str(value).encode(errors="surrogatepass")) for name, value in pairs]
    parts.insert(len(parts) // 2, ('name="file"; filename="a"', audio))
    head = b"--cut here\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
    return b"".join(head % (name.encode(), value) for name, value in parts) + b"--cut here--\r\n"


def post(server, body):
    """The reply's text, or None after a clear refusal."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    headers = {"Content-Type": 'multipart/form-data; boundary="cut here"'}
    connection.request("POST", "/v1/audio/transcriptions", body, headers)
    text = (reply := connection.getresponse()).read().decode()
    connection.close()
    if reply.status == 200:
        return text
    error = json.loads(text)["error"]
    assert reply.status in (400, 413) and error["type"] == "invalid_request_error"
    check_refusal(error["code"], error["message"])
    return None


@fuzz
@given(fields(FORM))
def test_any_form_fields_give_the_text_or_a_refusal(server, pairs):
    text = post(server, form_of(pairs, wav_of(spoken(0.2, "stop", 0.2))))
    assert text is None or "stop" in text


@fuzz
@given(st.integers(0, 260), st.integers(0, 6) | st.just(10**6), st.binary(max_size=6))
def test_a_damaged_body_gives_text_or_a_refusal(server, place, lost, added):
    """The damage is in the form's framing or the file's header."""
    body = form_of([("model", "any")] * 2, wav_of(spoken("go")))
    text = post(server, body[:place] + added + body[place + lost :])
    assert text is None or isinstance(json.loads(text)["text"], str)
