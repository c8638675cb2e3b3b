"""Plays audio to a server in real time, on many streams, and times the replies."""

import asyncio
import json
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from harken.audio import Clip
from harken.errors import HarkenError
from harken.server.listener import allow_many_connections
from harken.server.loadtest_outcome import Outcome

RATE, BYTES_A_SECOND = 16000, 32000
RETRY_SECONDS, PATIENCE_SECONDS, SHORTEST_SECONDS = 1.0, 60.0, 0.5


@dataclass(frozen=True)
class Traffic:
    url: str
    recordings: Sequence[bytes]
    """16-bit samples at `RATE`."""
    seconds: float = 30
    """For which all the streams play, between the ramp up and the ramp down."""
    utterance_seconds: float | None = None
    """Without it, a connection plays one recording. With it, so much of them all from anywhere."""
    ramp_seconds: float = 10
    packet_ms: int = 100
    start: dict[str, Any] = field(default_factory=dict)
    api_key: str | None = None


def read_recording(path: Path) -> bytes:
    if len(samples := Clip(path).read(RATE)) < SHORTEST_SECONDS * RATE:
        raise HarkenError(f"{path}: it has under {SHORTEST_SECONDS} s of audio")
    return bytes((samples.clip(-1, 1) * 32767).astype("<i2"))


def run_load(traffic: Traffic, streams: int) -> Outcome:
    """Each stream starts at some time in the ramp, and plays one utterance after another."""
    outcome, joined = Outcome(streams, traffic.seconds), b"".join(traffic.recordings)

    async def everyone() -> None:
        await _check_server(traffic)
        await asyncio.gather(*(_Caller(traffic, joined, outcome, n).run() for n in range(streams)))

    allow_many_connections()
    asyncio.run(everyone())
    return outcome


class _Caller:
    def __init__(self, traffic: Traffic, joined: bytes, outcome: Outcome, number: int) -> None:
        self._traffic, self._joined, self._outcome = traffic, joined, outcome
        self._number, self._random = number, random.Random(number)
        self._packet = traffic.packet_ms * BYTES_A_SECOND // 1000
        self._all_from, self._began, self._late, self._ended = 0.0, 0.0, 0.0, math.inf

    async def run(self) -> None:
        traffic, outcome = self._traffic, self._outcome
        self._all_from = time.monotonic() + traffic.ramp_seconds
        await asyncio.sleep(traffic.ramp_seconds * self._number / outcome.streams)
        stop = time.monotonic() + traffic.ramp_seconds + traffic.seconds
        while (left := stop - time.monotonic()) > traffic.packet_ms / 1000:
            try:
                reply = await self._call(*self._next_audio(left))
            except (OSError, WebSocketException) as error:
                reply = {"message": str(error) or "no reply came"}
            if reply.get("type") == "speech_end":
                outcome.utterances += 1
                continue
            if reply.get("code") == "busy":
                outcome.refused += 1
            else:
                outcome.failures[reply.get("message", "an unknown reply")] += 1
            await asyncio.sleep(RETRY_SECONDS)

    def _next_audio(self, most_seconds: float) -> tuple[bytes, int, int]:
        """Some audio, where to start in it, and how many bytes to play, going round at its end."""
        most, seconds = 2 * int(most_seconds * RATE), self._traffic.utterance_seconds
        if seconds is None:
            audio = self._random.choice(self._traffic.recordings)
            return audio, 0, min(len(audio), most)
        first = 2 * self._random.randrange(len(self._joined) // 2)
        return self._joined, first, min(2 * math.ceil(seconds * RATE), most)

    async def _call(self, audio: bytes, first: int, size: int) -> dict[str, Any]:
        """The reply that ended it."""
        timeout = asyncio.timeout(size / BYTES_A_SECOND + PATIENCE_SECONDS)
        async with timeout, _connect(self._traffic) as socket:
            if (reply := await _start(socket, self._traffic))["status"] != "ok":
                return reply
            self._began, self._ended = time.monotonic(), math.inf
            playing = asyncio.create_task(self._play(socket, audio, first, size))
            try:
                while (reply := json.loads(await socket.recv()))["status"] == "ok":
                    self._time(reply)
                    if reply["type"] == "speech_end":
                        break
                return reply
            finally:
                playing.cancel()
                await asyncio.gather(playing, return_exceptions=True)

    async def _play(self, socket: ClientConnection, audio: bytes, first: int, size: int) -> None:
        for start in range(0, size, self._packet):
            end = min(start + self._packet, size)
            packet = audio[(place := (first + start) % len(audio)) : place + end - start]
            due = self._began + end / BYTES_A_SECOND  # A microphone has it no sooner.
            await asyncio.sleep(due - time.monotonic())
            self._late = max(time.monotonic() - due, 0)
            await socket.send(packet + audio[: end - start - len(packet)])
            if 0 < due - self._all_from <= self._traffic.seconds:
                self._outcome.audio_seconds += (end - start) / BYTES_A_SECOND
        self._ended = self._began + size / BYTES_A_SECOND
        await socket.send('{"signal": "end"}')

    def _time(self, reply: dict[str, Any]) -> None:
        """From when the audio was due to be sent, so that a slow tester flatters no server."""
        now, outcome, packet_ms = time.monotonic(), self._outcome, self._traffic.packet_ms
        outcome.lateness.append(self._late)
        if reply["type"] == "speech_end":
            if now >= self._ended:
                outcome.final.append(now - self._ended)
            else:
                outcome.failures["the server ended the stream"] += 1
        elif "audio_ms" in reply:  # WeNet's own server does not say.
            sent = self._began + math.ceil(reply["audio_ms"] / packet_ms) * packet_ms / 1000
            if reply["type"] == "partial_result":
                outcome.partial.append(now - min(sent, self._ended))
            elif sent < self._ended - packet_ms / 2000:
                outcome.final.append(now - sent)


def _connect(traffic: Traffic) -> connect:
    headers = {"Authorization": f"Bearer {traffic.api_key}"} if traffic.api_key else {}
    return connect(
        traffic.url, additional_headers=headers, compression=None, proxy=None, ping_interval=None
    )


async def _start(socket: ClientConnection, traffic: Traffic) -> dict[str, Any]:
    await socket.send(json.dumps({"signal": "start", "continuous_decoding": True} | traffic.start))
    return dict(json.loads(await socket.recv()))


async def _check_server(traffic: Traffic) -> None:
    """A wrong address, key or option is one line, and no figure."""
    name = traffic.url.partition("?")[0]
    try:
        async with asyncio.timeout(PATIENCE_SECONDS), _connect(traffic) as socket:
            reply = await _start(socket, traffic)
    except InvalidStatus as error:
        hint = "; give its --api-key" * (error.response.status_code == 401)
        raise HarkenError(f"{name}: {error}{hint}") from None
    except ConnectionRefusedError:
        raise HarkenError(f"{name}: nothing listens there; start harken serve") from None
    except (OSError, ValueError, TypeError, WebSocketException) as error:
        raise HarkenError(f"{name}: {str(error) or 'no reply came'}") from None
    if reply.get("status") != "ok" and reply.get("code") != "busy":
        raise HarkenError(f"{name}: {reply.get('message', 'it does not speak the protocol')}")
