"""`harken serve` as a program, with a trained model, and several servers behind nginx."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import openai
import psutil
import pytest
from media import write_audio
from serving import (
    END,
    MODEL,
    PATIENCE,
    ROOT,
    Address,
    as_bytes,
    packets,
    program,
    receive,
    replies,
    serving,
    spoken,
    start,
    texts,
    wait_until,
)
from tones import decode_live
from websockets.exceptions import ConnectionClosed

import harken
from harken.server.options import Access


def upload(server, path, key="any"):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0) as client:
        return client.audio.transcriptions.create(model="whisper-1", file=path).text


def test_an_export_served_with_no_flags_gives_pytorchs_text(models, speech, tmp_path):
    """The model is of 8 kHz and 40 bins. It also stops well, and logs nothing of its clients'."""
    reference = harken.load(models["run"], threads=1)
    with program("--model", models["int8"]) as (process, server):
        for samples, text in speech[:4]:
            heard = texts(server.converse(packets(as_bytes(samples), 3201), sample_rate=None))
            assert heard == [decode_live(reference, samples, rate=16000).text]
            assert upload(server, write_audio(tmp_path / "a.wav", samples, 16000)) == text
        for size in (0, 1, 399, 1359):
            assert texts(server.converse([bytes(2 * size)], sample_rate=None)) == []
        if sys.platform == "linux":
            assert "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text(encoding="utf-8")
        if sys.platform == "win32":
            pytest.skip("terminate() gives no signal to handle")
        samples, text = speech[0]
        with server.started(sample_rate=None, hotwords=[text, "\u4e00\u4e8c"]) as open_stream:
            open_stream.send(as_bytes(samples))
            assert receive(open_stream)["type"] == "partial_result"
            process.terminate()
            assert texts(replies(open_stream)) == [text]
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")


@pytest.mark.parametrize("method", ["attention", "rnnt-beam", "rnnt-greedy", "ctc-greedy"])
def test_a_run_is_served_with_each_family_of_search(models, speech, method):
    samples, text = speech[1]
    with serving(harken.load(models["run"], threads=1, method=method)) as server:
        assert texts(server.converse([as_bytes(samples)], sample_rate=None)) == [text]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has only one worker")
def test_workers_share_streams_evenly_and_a_dead_one_is_replaced(models, speech):
    samples, text = speech[0]
    options = "--workers", 2, "--method", "ctc-greedy", "--max-streams", 3
    with program("--model", models["int8"], *options) as (process, server), ExitStack() as stack:
        children = psutil.Process(process.pid).children()
        next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
        assert "starting another" in process.stderr.readline()
        wait_until(lambda: server.metric("capacity_streams") == 6)
        streams = [stack.enter_context(server.started(sample_rate=None)) for _ in range(4)]
        wait_until(lambda: server.metric("streams") == 4)
        for stream in streams:
            stream.send(as_bytes(samples))
            receive(stream)
        process.terminate()
        assert [texts(replies(stream)) for stream in streams] == [[text]] * 4
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--host 0.0.0.0", "--no-auth to go without"),
        ("--api-key k --no-auth", "only one of them"),
        ("--api-key cl\xe9", "ASCII"),
        ("--allow-origin *", "https://example.com"),
        ("--port 70000", "--port"),
        ("--max-load 2", "--max-load"),
        ("--port 0 --model nowhere", "nowhere: No such file"),
        ("--port TAKEN", "in use; stop the other server"),
    ],
)
def test_a_mistake_gets_one_line(cli, monkeypatch, arguments, cause):
    monkeypatch.delenv("HARKEN_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = arguments.replace("TAKEN", str(taken.getsockname()[1]))
        status, out, (error,) = cli("serve", *arguments.split())
    assert status and not out and cause in error


def test_a_plain_install_is_told_of_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets", None)
    assert "needs websockets; add Harken's [serve] extra" in cli("serve")[2][0]


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), PATIENCE):
        return True


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on the path")
def test_nginx_shares_streams_between_two_servers_and_survives_one(tmp_path):
    access = Access(api_key="s3cret")
    with socket.create_server(("127.0.0.1", 0)) as free:
        front = Address(f"http://127.0.0.1:{free.getsockname()[1]}")

    def stream(stack):
        opened = stack.enter_context(front.connect("/?api_key=s3cret", origin=front.url))
        assert start(opened)["type"] == "server_ready"
        opened.send(spoken("go left", 0.4))
        return opened

    with ExitStack() as stack, ExitStack() as second_life:
        first = stack.enter_context(serving(access=access))
        second = second_life.enter_context(serving(access=access))
        site = (ROOT / "examples/nginx.conf").read_text(encoding="utf-8")
        for old, new in {10086: front, 10087: first, 10088: second}.items():
            site = site.replace(f":{old};", f":{new.port};")
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        site = site.replace("/var/log/nginx/", "") + "".join(f"{k}_temp_path t;" for k in kinds)
        config = f"daemon off; master_process off; pid pid; events {{}} http {{\n{site}\n}}"
        (tmp_path / "nginx.conf").write_text(config, encoding="utf-8")
        command = ["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors.log"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        wait_until(lambda: accepts(front.port))

        streams = [stream(stack) for _ in range(4)]
        assert [len(server.service.live) for server in (first, second)] == [2, 2]
        wait_until(lambda: all(audio.taken for audio in second.service.live.values()))
        second_life.close()
        streams += [stream(stack) for _ in range(2)]
        assert len(first.service.live) == 4
        for opened in streams:
            with suppress(ConnectionClosed):  # The server that stopped has finished its own.
                opened.send(END)
            assert texts(replies(opened)) == ["go left"]
        MODEL.record(tmp_path / "a.wav", ["stop", 70])  # Larger than nginx's own limit.
        assert upload(front, tmp_path / "a.wav", "s3cret") == "stop"
    assert "s3cret" not in (tmp_path / "harken.log").read_text(encoding="utf-8")
