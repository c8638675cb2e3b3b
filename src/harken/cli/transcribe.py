"""`harken transcribe`"""

import json
import signal
import sys
from collections.abc import Iterable
from dataclasses import asdict
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from cyclopts import Parameter

from harken.cli.console import partial_text, report
from harken.cli.options import Decoding, Model, load_model
from harken.errors import HarkenError

if TYPE_CHECKING:
    from harken.audio.files import Block
    from harken.runtime.recognizer import Recognizer
    from harken.runtime.result import Result

Format = Literal["text", "json"]


def transcribe(
    *audio: str,
    model: Model = None,
    format: Format = "text",
    raw_rate: Annotated[int | None, Parameter(show_default=False)] = None,
    speaker: str | None = None,
    split_channels: bool = False,
    options: Decoding = None,
) -> int:
    """Turn audio or video files, or a live pipe, into text.

    Parameters
    ----------
    audio
        Files, or - to read standard input as it arrives.
    format
        A line of text for each file, or a JSON object with word times.
    raw_rate
        The pipe holds bare mono 16-bit samples at this rate, with no header.
    speaker
        Who speaks, for a model that is normalised by speaker and was trained on them.
    split_channels
        Transcribe each side of a call by itself, and give the turns with their channels.
    """
    from harken.audio import read_pipe

    if not audio:
        raise HarkenError("name the audio to transcribe, or - to read standard input")
    if "-" in audio and len(audio) > 1:
        raise HarkenError("- (standard input) cannot be transcribed together with files")
    if raw_rate is not None and audio != ("-",):
        raise HarkenError("--raw-rate describes standard input; give - as the audio")
    if split_channels and audio == ("-",):
        raise HarkenError("--split-channels needs files; standard input is read as one channel")
    recognizer = load_model(model, options)
    if split_channels:
        return max([_transcribe_sides(recognizer, name, format, len(audio) > 1) for name in audio])
    if audio == ("-",):
        # Ctrl-C stops the recorder too. Wait for the end of its pipe, and give the final text.
        signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
        blocks = read_pipe(cast(BufferedReader, sys.stdin.buffer), raw_rate)
        _print("-", stream_live(recognizer, blocks, speaker), format, False)
        return 0
    failed = False
    for name, result in zip(
        audio, recognizer.transcribe_many(audio, [speaker] * len(audio)), strict=True
    ):
        if isinstance(result, HarkenError):
            report(result)
            failed = True
        else:
            _print(name, result, format, len(audio) > 1)
    return int(failed)


def stream_live(
    recognizer: "Recognizer", blocks: Iterable["Block"], speaker: str | None = None
) -> "Result":
    """Decode audio as it comes, with the partial text on screen."""
    stream = recognizer.open_stream(speaker)
    with partial_text() as show:
        for block in blocks:
            stream.accept(*block)
            while recognizer.step([stream]):
                show(stream.result().text)
        stream.end()
        while recognizer.step([stream]):
            pass
    return stream.result()


def _transcribe_sides(recognizer: "Recognizer", name: str, format: Format, named: bool) -> int:
    from harken.runtime.turns import transcribe_channels, turns_of

    try:
        results = transcribe_channels(recognizer, Path(name))
    except HarkenError as error:
        report(error)
        return 1
    if format == "json":
        for channel, result in enumerate(results):
            _print(name, result, format, named, channel=channel)
    else:
        for turn in turns_of(results):
            line = f"channel {turn.channel}: {turn.text}"
            print(f"{name}\t{line}" if named else line, flush=True)
    return 0


def _print(name: str, result: "Result", format: Format, named: bool, **labels: int) -> None:
    if format == "json":
        words = [asdict(word) for word in result.words]
        entry = {"text": result.text, "duration": result.duration, "words": words}
        print(json.dumps({"file": name, **labels, **entry}, ensure_ascii=False), flush=True)
    else:
        print(f"{name}\t{result.text}" if named else result.text, flush=True)
