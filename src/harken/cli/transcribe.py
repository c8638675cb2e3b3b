"""`harken transcribe`"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from cyclopts import Parameter

from harken.cli.console import console, hint, report
from harken.cli.live import transcribe_pipe
from harken.cli.options import Decoding, Model, is_model, load_model
from harken.cli.status import progress_bar
from harken.cli.transcripts import Format, Recording, file_transcript, format_of_file, output_files
from harken.errors import HarkenError
from harken.storage import atomically

if TYPE_CHECKING:
    from harken.audio import Clip
    from harken.runtime.recognizer import Recognizer
    from harken.runtime.result import Result

WEB_ADDRESS = re.compile("https?://", re.IGNORECASE)


def transcribe(
    *audio: str,
    model: Model = None,
    format: Format | None = None,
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
        Files or folders of them, or - to read standard input and print each segment as it ends.
    format
        A line of text for each file, a JSON object with word times, or subtitles. The default is
        text, or what --out ends in.
    out
        A file such as talk.srt, or a folder in which each recording gets a file of its name.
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
    format = format or format_of_file(out) or "text"
    recordings, failed = list[Recording](), False
    for given in audio:
        try:
            recordings += _recordings(given)
        except HarkenError as error:
            report(error)
            failed = True
    if not (names := [name for name, _ in recordings]):
        return 1
    targets = output_files(recordings, format, out)
    recognizer = load_model(model, options)
    if audio == ("-",):
        transcribe_pipe(recognizer, format, raw_rate, speaker)
        return 0
    named = out is None and (len(names) > 1 or names != list(audio))
    outcomes = _transcribe_files(recognizer, names, speaker, split_channels)
    for name, target, results in zip(names, targets, outcomes, strict=True):
        if isinstance(results, HarkenError):
            report(results)
            failed = True
            continue
        _remark_on(name, results)
        text = file_transcript(name, results, format, split_channels, named, recognizer.options)
        if target is None:
            print(text, end="", flush=True)
        else:
            with atomically(target) as partial:
                partial.write_text(text, encoding="utf-8", errors="surrogateescape")
            hint(f"wrote {target}")
    return int(failed)


def _recordings(name: str) -> list[Recording]:
    """Those under a folder. Any other name stands for itself, and fails by itself."""
    if WEB_ADDRESS.match(name):
        raise HarkenError(f"{name}: Harken reads files; download it first")
    if name == "-" or not os.path.isdir(name):  # noqa: PTH112 - It takes a name that is too long.
        return [Recording(name)]
    if is_model(Path(name)):
        raise HarkenError(f"{name}: it is a model, which goes after --model")
    from harken.corpora.folders import is_audio, walk

    if found := [file for _, files in walk(Path(name)) for file in files if is_audio(file)]:
        return [Recording(str(file), file.parent.relative_to(name)) for file in found]
    raise HarkenError(f"{name}: there is no audio or video file in this folder")


def _remark_on(name: str, results: Sequence[Result]) -> None:
    from harken.audio import Clip

    if not any(result.text for result in results):
        hint(f"{name}: no words were heard in it")
    if console.is_terminal and Path(name).is_file():  # A named pipe cannot be opened again.
        number, count = Clip(Path(name)).track()
        if count > 1:
            hint(f"{name}: this is audio track {number + 1} of {count}, which a player starts with")


def _transcribe_files(
    recognizer: Recognizer, names: Sequence[str], speaker: str | None, split_channels: bool
) -> Iterator[list[Result] | HarkenError]:
    """For each file, a result for each channel that is decoded, or why there is none."""
    files = [_clips(Path(name), split_channels) for name in names]
    clips = [clip for sides in files for clip in sides]
    total = cache(lambda: sum(map(_seconds, clips)) or 1.0)
    with progress_bar("transcribing") as show:

        def on_decoded(seconds: float) -> None:
            if console.is_terminal:
                show(seconds / total(), "")

        decoded = recognizer.transcribe_many(clips, [speaker] * len(clips), on_decoded)
        for sides in files:
            outcomes = [next(decoded) for _ in sides]
            error = next((each for each in outcomes if isinstance(each, HarkenError)), None)
            yield error or cast("list[Result]", outcomes)


def _clips(path: Path, split_channels: bool) -> list[Clip]:
    from harken.audio import Clip

    if split_channels:
        with suppress(HarkenError):  # Decoding it will say what is wrong.
            return [Clip(path, channel=side) for side in range(Clip(path).info().channels or 1)]
    return [Clip(path)]


def _seconds(clip: Clip) -> float:
    with suppress(HarkenError):
        return clip.seconds() if os.path.isfile(clip.path) else 0.0  # noqa: PTH113
    return 0.0
