"""Captions both sides of a call as it goes on, with one WebSocket for each side.

A stereo recording stands in for the telephone system. For a real call, give `caption` each side's
packets as they come, and set `encoding` to what they hold: "mulaw" or "alaw" for G.711.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from harken import HarkenError
from harken.audio import Clip

PACKET_SECONDS = 0.1


async def caption(
    url: str, name: str, packets: AsyncIterator[bytes], rate: int, encoding: str = "int16"
) -> None:
    """Prints what one side says: partial text to standard error, final text to standard output."""
    key = os.environ.get("HARKEN_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    start = {"signal": "start", "continuous_decoding": True}
    async with connect(url, additional_headers=headers) as socket:

        async def send() -> None:
            try:
                async for packet in packets:
                    await socket.send(packet)
            finally:
                await socket.send(json.dumps({"signal": "end"}))

        await socket.send(json.dumps(start | {"sample_rate": rate, "encoding": encoding}))
        checked(await socket.recv())
        sending = asyncio.create_task(send())
        try:
            while (message := checked(await socket.recv()))["type"] != "speech_end":
                show(name, message)
            if message.get("interrupted"):
                raise ConnectionError("the server stopped before the call did")
            await sending  # If the audio failed, this says why.
        finally:
            sending.cancel()


def checked(frame: str | bytes) -> dict:
    if (message := json.loads(frame))["status"] != "ok":
        raise ConnectionError(message["message"])
    return message


def show(name: str, message: dict) -> None:
    best = json.loads(message["nbest"])[0]
    if message["type"] == "partial_result":
        print(f"      {name}: {best['sentence']} ...", file=sys.stderr)
    elif best["sentence"]:
        minutes, seconds = divmod(best["word_pieces"][0]["start"] // 1000, 60)
        print(f"{minutes:02}:{seconds:02} {name}: {best['sentence']}", flush=True)


async def play(side: Clip, rate: int, speed: float) -> AsyncIterator[bytes]:
    samples = (side.read(rate).clip(-1, 1) * 32767).astype("<i2")
    began, size = time.monotonic(), round(PACKET_SECONDS * rate)
    for first in range(0, len(samples), size):
        await asyncio.sleep(began + (first + size) / rate / speed - time.monotonic())
        yield samples[first : first + size].tobytes()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="with one side of the call on each channel")
    parser.add_argument("--url", default="ws://127.0.0.1:10086")
    parser.add_argument("--names", nargs=2, default=["agent", "caller"])
    parser.add_argument("--speed", type=float, default=1.0, help="1 is real time")
    arguments = parser.parse_args()
    rate, channels, _ = Clip(arguments.recording).info()
    if channels != 2:
        sys.exit(f"{arguments.recording}: a call needs two channels, and this has {channels}")
    sides = [play(Clip(arguments.recording, channel=n), rate, arguments.speed) for n in (0, 1)]
    named = zip(arguments.names, sides, strict=True)
    await asyncio.gather(*(caption(arguments.url, name, side, rate) for name, side in named))


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except (HarkenError, OSError, WebSocketException) as error:
        sys.exit(str(error))
