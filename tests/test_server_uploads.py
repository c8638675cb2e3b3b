"""OpenAI's API, through its own package."""

import errno
import io
import shutil
import socket
from contextlib import ExitStack
from unittest.mock import Mock

import openai
import pytest
from media import write_audio
from openai.types.audio import TranscriptionStreamEvent, TranscriptionVerbose
from pydantic import TypeAdapter
from serving import MODEL, PATIENCE, serving, wait_until
from tones import RATE, tone_recognizer

from harken.audio import resample
from harken.server.sources import UploadedAudio


@pytest.fixture(scope="module")
def server():
    recognizer = tone_recognizer(MODEL, method="ctc-beam")
    limits = {"max_upload_mb": 1.5, "max_upload_minutes": 0.5, "max_uploads": 8}
    with serving(recognizer, **limits) as address:
        yield address


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="any", max_retries=0) as client:
        yield client


@pytest.fixture
def transcribe(client):
    def call(file, **fields):
        return client.audio.transcriptions.create(model="whisper-1", file=file, **fields)

    return call


@pytest.fixture
def recording(tmp_path):
    MODEL.record(tmp_path / "a.wav", [1, "go left", 3, "stop", 0.64])
    return tmp_path / "a.wav"


def test_each_format(transcribe, recording):
    assert transcribe(recording, language="en", prompt="x", temperature=0).text == "go left stop"
    assert transcribe(recording, response_format="text") == "go left stop\n"
    srt = "1\n00:00:00,980 --> 00:00:01,980\ngo left\n\n2\n00:00:04,220 --> 00:00:05,220\nstop\n\n"
    assert transcribe(recording, response_format="srt") == srt
    vtt = transcribe(recording, response_format="vtt")
    assert vtt.startswith("WEBVTT\n\n00:00:00.980 --> 00:00:01.980\ngo left\n")


def test_verbose_json_has_every_field_and_the_words_times(transcribe, recording):
    reply = transcribe(recording, response_format="verbose_json", timestamp_granularities=["word"])
    reply = TranscriptionVerbose.model_validate(reply.to_dict())
    assert (reply.duration, reply.language) == (5, "english")
    assert [(s.id, s.text) for s in reply.segments] == [(0, "go left"), (1, "stop")]
    starts = {word.word: word.start for word in reply.words}
    assert starts == pytest.approx({"go": 1, "left": 1.12, "stop": 4.24}, abs=0.05)


def test_silence_gives_each_formats_empty_reply(transcribe, tmp_path):
    path = write_audio(tmp_path / "a.wav", [0.0] * 12000, RATE)
    formats = {"text": "", "srt": "", "vtt": "WEBVTT"}
    assert {name: transcribe(path, response_format=name).strip() for name in formats} == formats
    reply = transcribe(path, response_format="verbose_json")
    assert (reply.text, reply.segments, reply.words, reply.usage.seconds) == ("", [], [], 2)
    assert [(e.type, e.text) for e in transcribe(path, stream=True)] == [
        ("transcript.text.done", "")
    ]


def test_a_stream_has_an_event_for_each_segment(transcribe, recording):
    events = [event.to_dict() for event in transcribe(recording, stream=True)]
    *deltas, done = TypeAdapter(list[TranscriptionStreamEvent]).validate_python(events)
    assert [event.delta for event in deltas] == ["go left", " stop"]
    assert done.text == "go left stop"


def test_models_are_listed_and_any_name_is_known(client):
    assert [model.id for model in client.models.list()] == ["harken"]
    assert client.models.retrieve("openai/whisper-1").id == "openai/whisper-1"


def test_keywords_are_hotwords(transcribe, recording):
    assert transcribe(recording, keywords=["left", "zebra"]).text == "go left stop"
    with pytest.raises(openai.BadRequestError, match="cannot spell 'zebra'"):
        transcribe(recording, keywords=["zebra"])


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.webm", "libopus")])
def test_the_content_says_what_a_file_is(transcribe, tmp_path, name, codec):
    samples = resample(MODEL.play([0.4, "stop", 0.4])[0], RATE, 48000)
    data = write_audio(tmp_path / name, samples, 48000, codec).read_bytes()
    assert transcribe(("../notes.txt", data)).text == "stop"


@pytest.mark.parametrize("samples", [1, 399, 1359])
def test_short_audio_gives_empty_text(transcribe, tmp_path, samples):
    assert transcribe(write_audio(tmp_path / "a.wav", [0.0] * samples, 16000)).text == ""


@pytest.mark.parametrize(
    ("file", "fields", "status", "cause"),
    [
        (b"", {}, 400, "file: the file is empty"),
        (b"not audio" * 50, {}, 400, "file: cannot be decoded"),
        (bytes(1_600_000), {}, 413, "larger than 1.5 MB"),
        (None, {"response_format": "diarized_json"}, 400, "'verbose_json'"),
        (None, {"language": "de"}, 400, "knows en, not de"),
        (None, {"languages": ["de"]}, 400, "knows en, not de"),
        (None, {"stream": True, "response_format": "srt"}, 400, "only text"),
    ],
    ids=["empty", "junk", "large", "format", "language", "languages", "stream"],
)
def test_a_mistake_has_openais_shape(transcribe, recording, file, fields, status, cause):
    with pytest.raises(openai.APIStatusError) as caught:
        transcribe(recording if file is None else io.BytesIO(file), **fields)
    error = caught.value
    assert (error.status_code, error.type) == (status, "invalid_request_error")
    assert cause in error.body["message"] and set(error.body) == {
        *["message", "type", "param", "code"]
    }


def test_a_long_recording_is_refused_whatever_its_header_says(transcribe, tmp_path):
    MODEL.record(path := tmp_path / "a.wav", [31])
    with pytest.raises(openai.APIStatusError, match=r"longer than 0\.5 minutes"):
        transcribe(path)
    write_audio(path := tmp_path / "a.flac", [0.0] * 31 * RATE, RATE, "flac")
    data = bytearray(path.read_bytes())
    data[22:26] = bytes(4)  # A count of samples of 0 means that it is not known.
    path.write_bytes(data)
    assert UploadedAudio(path, 30).taken == 0  # It is decoded only in the uploads' own time.
    for stream in (False, True):
        with pytest.raises(openai.APIError, match=r"longer than 0\.5 minutes"):
            list(transcribe(path, stream=stream))


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [(OSError(errno.ENOSPC, "No space left"), 503, "No space left"), (KeyError(), 500, "failed")],
)
def test_the_servers_own_faults_have_openais_shape(
    transcribe, recording, monkeypatch, fault, status, cause
):
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=fault))
    with pytest.raises(openai.InternalServerError, match=cause) as caught:
        transcribe(recording)
    assert (caught.value.status_code, caught.value.type) == (status, "server_error")


def test_a_playlist_opens_no_file_and_no_address(transcribe, recording):
    with socket.create_server(("127.0.0.1", 0)) as own:
        own.setblocking(False)
        for target in (recording, f"http://127.0.0.1:{own.getsockname()[1]}/a.wav"):
            playlists = {
                "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{target}\n"
                "#EXT-X-ENDLIST\n",
                "a.ffconcat": f"ffconcat version 1.0\nfile '{target}'\n",
            }
            for name, text in playlists.items():
                with pytest.raises(openai.BadRequestError, match="cannot be decoded"):
                    transcribe((name, text.encode()))
        with pytest.raises(BlockingIOError):
            own.accept()


def begin_upload(server, length="Content-Length: 1000"):
    connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    head = "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: multipart/form-data; boundary=b\r\n{length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_too_many_uploads_are_refused_and_dropped_ones_leave(server, transcribe, recording):
    wait_until(lambda: not server.service.uploads)
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(begin_upload(server))
        wait_until(lambda: server.metric("uploads") == 8)
        with pytest.raises(openai.InternalServerError, match="try again") as caught:
            transcribe(recording)
        assert caught.value.response.headers["retry-after"] == "1"
    wait_until(lambda: server.metric("uploads") == 0)
    assert transcribe(recording).text == "go left stop"


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(server):
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    part += bytes(1_600_000)
    with begin_upload(server, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"%x\r\n%s\r\n" % (len(part), part))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_shutdown_refuses_new_uploads_and_at_last_those_that_still_arrive(caplog):
    with serving(shutdown_seconds=0) as server:
        arriving = begin_upload(server)
        wait_until(lambda: server.service.uploads)
        server.service.draining = True
        with begin_upload(server) as late:
            assert late.recv(12) == b"HTTP/1.1 503"
    with arriving:
        assert arriving.recv(12) == b"HTTP/1.1 503"
    assert not caplog.records


def test_a_stalled_upload_is_ended():
    with serving(idle_seconds=0.2) as server, begin_upload(server) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
