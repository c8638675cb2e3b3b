"""`harken transcribe`"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from cyclopts import Parameter

from harken.cli.console import console, progress_bar, report
from harken.cli.live import transcribe_pipe
from harken.cli.options import Decoding, Model, load_model
from harken.cli.transcripts import Format, file_transcript, output_files
from harken.errors import HarkenError

if TYPE_CHECKING:
    from harken.audio import Clip
    from harken.runtime.recognizer import Recognizer
    from harken.runtime.result import Result

# Work that is done sooner gets no progress bar.
PATIENCE_SECONDS = 1.0


def transcribe(
    *audio: str,
    model: Model = None,
    format: Format = "text",
    out: Path | None = None,
    raw_rate: Annotated[int | None, Parameter(show_default=False)] = None,
    speaker: str | None = None,
    split_channels: bool = False,
    options: Decoding = None,
) -> int:
    """Turn audio or video files, or a live pipe, into text.

    Parameters
    ----------
    audio
        Files, or - to read standard input as it arrives and print each segment as it ends.
    format
        A line of text for each file, a JSON object with word times, or subtitles.
    out
        A folder, in which each recording gets a file of its name in that format.
    raw_rate
        The pipe holds bare mono 16-bit samples at this rate, with no header.
    speaker
        Who speaks, for a model that is normalised by speaker and was trained on them.
    split_channels
        Transcribe each side of a call by itself, and give the turns with their channels.
    """
    if not audio:
        raise HarkenError("name the audio to transcribe, or - to read standard input")
    if "-" in audio and len(audio) > 1:
        raise HarkenError("- (standard input) cannot be transcribed together with files")
    if raw_rate is not None and audio != ("-",):
        raise HarkenError("--raw-rate describes standard input; give - as the audio")
    if split_channels and audio == ("-",):
        raise HarkenError("--split-channels needs files; standard input is read as one channel")
    if out is not None and audio == ("-",):
        raise HarkenError("--out names files after recordings; for standard input, use > FILE")
    targets = output_files(audio, format, out)
    recognizer = load_model(model, options)
    if audio == ("-",):
        transcribe_pipe(recognizer, format, raw_rate, speaker)
        return 0
    failed, named = False, out is None and len(audio) > 1
    outcomes = _transcribe_files(recognizer, audio, speaker, split_channels)
    for name, target, results in zip(audio, targets, outcomes, strict=True):
        if isinstance(results, HarkenError):
            report(results)
            failed = True
            continue
        text = file_transcript(name, results, format, split_channels, named, recognizer.options)
        if target is None:
            print(text, end="", flush=True)
        else:
            from harken.storage import atomically

            with atomically(target) as partial:
                partial.write_text(text, encoding="utf-8", errors="surrogateescape")
    return int(failed)


def _transcribe_files(
    recognizer: "Recognizer", names: Sequence[str], speaker: str | None, split_channels: bool
) -> Iterator["list[Result] | HarkenError"]:
    """For each file, a result for each channel that is decoded, or why there is none."""
    files = [_clips(Path(name), split_channels) for name in names]
    clips = [clip for sides in files for clip in sides]
    total, printed = cache(lambda: sum(map(_seconds, clips)) or 1.0), time.monotonic()
    with ExitStack() as screen:
        show = None

        def on_decoded(seconds: float) -> None:
            nonlocal show
            if console.is_terminal and time.monotonic() > printed + PATIENCE_SECONDS:
                show = show or screen.enter_context(progress_bar("transcribing"))
                show(seconds / total(), "")

        decoded = recognizer.transcribe_many(clips, [speaker] * len(clips), on_decoded)
        for sides in files:
            outcomes = [next(decoded) for _ in sides]
            if sys.stdout.isatty():  # The text is about to take the bar's line.
                screen.close()
                show, printed = None, time.monotonic()
            error = next((each for each in outcomes if isinstance(each, HarkenError)), None)
            yield error or cast("list[Result]", outcomes)


def _clips(path: Path, split_channels: bool) -> list["Clip"]:
    from harken.audio import Clip

    if split_channels:
        with suppress(HarkenError):  # Decoding it will say what is wrong.
            return [Clip(path, channel=side) for side in range(Clip(path).info().channels or 1)]
    return [Clip(path)]


def _seconds(clip: "Clip") -> float:
    with suppress(HarkenError):
        return clip.seconds()
    return 0.0
