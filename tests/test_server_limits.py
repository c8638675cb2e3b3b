"""Who gets in, and what a client past a limit can do to the others: nothing."""

import gc
import http.client
import socket as sockets
import struct
import weakref
from contextlib import ExitStack, suppress

import pytest
from serving import END, PATIENCE, receive, replies, serving, spoken, start, texts, wait_until
from websockets.exceptions import ConnectionClosed, ConnectionClosedError, InvalidStatus

from harken.runtime.stream import Stream
from harken.server.options import Access

OTHER = "https://other.example"


def status_of(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def handshake_of(server, path="", **options):
    try:
        with server.connect(path, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_a_key_guards_all_but_the_page_and_the_health_check():
    with serving(access=Access(api_key="s3cret")) as server:
        assert [status_of(server, p) for p in ("/", "/page/page.js", "/healthz")] == [200] * 3
        for path in ("/v1/models", "/metrics"):
            keys = ["", "Bearer s3cre", "Bearer \xe9", "Bearer s3cret"]
            assert [status_of(server, path, Authorization=k) for k in keys] == [401, 401, 401, 200]
        assert status_of(server, "/v1/audio/transcriptions", "POST") == 401
        for path in ("/", "/asr", "/healthz", "/page/a"):  # WeNet's server takes any.
            queries = ["", "?api_key=wrong", "?api_key=s3cret"]
            assert [handshake_of(server, path + query) for query in queries] == [401, 401, 101]
        assert handshake_of(server, additional_headers={"Authorization": "Bearer s3cret"}) == 101


def test_only_its_own_and_named_sites_pages_may_use_it():
    with serving(access=Access(origins=("https://friend.example",))) as server:
        origins = [server.url, "https://friend.example", OTHER, "null", "http://127.0.0.1:1"]
        assert [handshake_of(server, origin=o) for o in origins] == [101, 101, 403, 403, 403]
        path, asking = "/v1/audio/transcriptions", {"Access_Control_Request_Method": "POST"}
        assert status_of(server, path, "POST", Origin=OTHER) == 403
        assert status_of(server, path, "OPTIONS", Origin=origins[1], **asking) == 200
        assert status_of(server, path, "OPTIONS", Origin=OTHER, **asking) == 400


@pytest.mark.parametrize(
    ("access", "program", "page"),
    [(Access(), 403, 403), (Access(no_auth=True), 200, 403), (Access(api_key="k"), 200, 200)],
)
def test_a_name_that_anyone_could_point_here_is_trusted_only_with_a_key(access, program, page):
    with serving(access=access) as server:
        headers = {"Host": "other.example", "Authorization": "Bearer k"}
        assert status_of(server, "/v1/models", **headers) == program
        assert status_of(server, "/v1/models", Origin=OTHER, **headers) == page
        assert status_of(server, "/v1/models", **headers | {"Host": "[::1]:80"}) == 200


@pytest.mark.parametrize("limits", [{"max_streams": 4}, {"max_load": 0.8, "cost": 0.19}])
def test_at_twice_its_capacity_the_excess_is_refused_and_the_rest_go_on(limits):
    with serving(**limits) as server, ExitStack() as stack:
        admitted = [stack.enter_context(server.started()) for _ in range(4)]
        for _ in range(4):
            with server.connect() as socket:
                assert start(socket)["code"] == "busy"
        assert (server.metric("streams"), server.metric("capacity_streams")) == (4, 4)
        assert server.metric("refusals_total", code="busy") == 4
        for socket in admitted:
            socket.send(spoken("go left", 0.76))
            socket.send(END)
            assert texts(replies(socket)) == ["go left"]
        wait_until(lambda: not server.service.connections)
        assert texts(server.converse([spoken("stop", 0.88)])) == ["stop"]
        wait_until(lambda: server.metric("audio_seconds_total", kind="stream") == pytest.approx(5))


def test_a_silent_client_is_told_and_let_go():
    with serving(idle_seconds=0.3) as server:
        for frames in ([], ['{"signal": "start"}']):
            with server.connect() as socket:
                with suppress(ConnectionClosed):  # On a slow machine, it is already too late.
                    for frame in frames:
                        socket.send(frame)
                assert replies(socket)[-1]["message"] == "nothing came for 0.3 s"
        with sockets.create_connection(("127.0.0.1", server.port), PATIENCE) as plain:
            plain.sendall(b"GET / HT")
            assert plain.recv(1) == b""


def test_frames_and_waiting_audio_have_limits():
    with serving(max_frame_mb=2, max_buffered_mb=1.5) as server:
        with server.started() as socket, pytest.raises(ConnectionClosedError) as caught:
            socket.send(bytes(2 * 2**20 + 2))
            receive(socket)
        assert caught.value.rcvd is None or caught.value.rcvd.code == 1009
        with server.started() as socket:
            socket.send(bytes(2 * 2**20))
            assert "1.5 MB of audio wait" in receive(socket)["message"]


@pytest.mark.parametrize("fragmented", [False, True])
def test_audio_counts_as_waiting_before_its_frame_is_whole(fragmented, caplog):
    size = 2 * 2**20
    head = struct.pack(">BBQ4x", 2 if fragmented else 130, 255, size if fragmented else 2 * size)
    with serving(max_buffered_mb=1.5) as server, server.started() as bystander:
        with server.started() as slow:
            with suppress(OSError):
                slow.socket.sendall(head + bytes(size))
            assert "1.5 MB of audio wait" in receive(slow)["message"]
        wait_until(lambda: len(server.service.live) == 1)
        bystander.send(spoken("go"))
        bystander.send(END)
        assert texts(replies(bystander)) == ["go"]
    assert not caplog.records


def test_a_quick_sender_is_slowed_and_loses_nothing():
    with serving(max_frame_mb=0.05) as server:
        assert texts(server.converse([spoken("go", 2.88)] * 12)) == ["go"] * 12


def test_a_client_that_never_reads_is_dropped_and_changes_no_other_text():
    words = "go left right stop " * 1000
    with serving() as server, server.started() as bystander:
        # Each conversation keeps the limits that it began with.
        server.service.limits = server.service.limits.model_copy(update={"idle_seconds": 3})
        plain = sockets.socket()
        plain.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1024)
        plain.connect(("127.0.0.1", server.port))
        with server.connect(sock=plain, max_queue=1, close_timeout=0) as deaf:
            start(deaf)
            deaf.send(spoken(words))
            deaf.send(END)
            bystander.send(spoken("left stop"))
            bystander.send(END)
            assert texts(replies(bystander)) == ["left stop"]
            wait_until(lambda: not server.service.connections)
        assert server.metric("refusals_total", code="idle") == 1


HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def frame(opcode, payload):
    """Masked with zeros."""
    size = len(payload)
    length = bytes([128 + size]) if size < 126 else struct.pack(">BH", 128 + 126, size)
    return bytes([128 + opcode]) + length + bytes(4) + payload


def test_a_thousand_dropped_connections_leave_nothing_behind(monkeypatch, caplog):
    streams, opening = weakref.WeakSet(), Stream.__init__
    monkeypatch.setattr(Stream, "__init__", lambda s, *a: (opening(s, *a), streams.add(s))[0])
    audio, noise = spoken("go left right stop " * 4), frame(2, spoken("stop", 0.6))
    endings = [b"", noise, noise[:99], noise + frame(1, END.encode()), frame(11, b""), b"\xff" * 9]
    with serving() as server, server.started() as bystander:
        gc.disable()  # A stream must go at once, and not wait for the collector.
        try:
            for number in range(1000):
                bystander.send(audio[31 * number : 31 * (number + 1)])
                with sockets.create_connection(("127.0.0.1", server.port), PATIENCE) as plain:
                    plain.sendall(HANDSHAKE)
                    plain.recv(1000)
                    plain.sendall(frame(1, b'{"signal": "start", "sample_rate": 8000}'))
                    plain.recv(1000)
                    plain.sendall(endings[number % len(endings)])
            bystander.send(END)
            assert texts(replies(bystander)) == [" ".join(["go left right stop"] * 4)]
            wait_until(lambda: not server.service.connections and len(streams) <= 1)
        finally:
            gc.enable()
        assert server.metric("requests_total", kind="stream") == 1001
    assert not caplog.records
