"""`harken align`"""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from harken.cli.console import console
from harken.cli.options import Model, load_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError
from harken.pages import visible
from harken.storage import DEFAULT_ENCODING, atomically, require_writable

if TYPE_CHECKING:
    from harken.cutting import Cut, Timeline

SHOWN_CHARACTERS = 80
FILE_NAME = (
    r"(?i).*\.(?:te?xt|srt|vtt|lab|md|docx?|rtf|pdf|[ct]sv|jsonl?|xlsx?|textgrid)"
    r"|(?!\d+/\d)[^\s/]*/\S*"
)


def align(
    audio: Path,
    text: str,
    /,
    *,
    model: Model = None,
    format: Literal["text", "json"] = "text",
    out: Path | None = None,
    channel: str = "mix",
    speaker: str | None = None,
    tolerance: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    encoding: Annotated[str, Parameter(show_default=False)] = DEFAULT_ENCODING,
    threads: int | None = None,
) -> None:
    """Find when each word of a transcript is spoken, or cut a long recording into utterances.

    Parameters
    ----------
    audio
        An audio or video file, of any length.
    text
        A text or subtitle file, or else the words themselves.
    format
        A line for each word, or one JSON object.
    out
        Write a manifest of utterances of 10 to 30 s instead, without what disagrees.
    channel
        The side of a call that the text belongs to: 0 or left, 1 or right, or mix for both.
    speaker
        Who speaks. It is written to the manifest.
    tolerance
        How far text and audio may differ. Above the default of 11, more is kept.
    encoding
        Of the text file, if it is not UTF-8: such as utf-16, gb18030 or cp1252.
    threads
        For the model.
    """
    from harken.corpora.sides import channel_option
    from harken.cutting import cut
    from harken.cutting.timeline import TOLERANCE, align_recording
    from harken.manifest import Utterance, write_manifest
    from harken.runtime.aligner import require_ctc

    if out and out.exists():
        raise HarkenError(f"{out}: already exists; choose another name")
    if out:
        require_writable(out)
    transcript = _transcript(text, encoding)
    side = channel_option(channel)
    utterance = Utterance(audio.stem, audio, transcript, channel=side, speaker=speaker)
    seconds = utterance.clip.seconds() or 1.0
    backend = load_model(model, threads=threads).backend
    require_ctc(backend, f"{model}: the model")
    with progress_bar("aligning") as show:
        settings = tolerance or TOLERANCE, lambda done: show(done / seconds, "")
        if out is None:
            _print_words(audio, align_recording(backend, utterance, *settings), format)
            return
        result = cut(backend, utterance, *settings)
    _report(result, seconds)
    if not result.utterances:
        raise HarkenError(f"{audio}: nothing is left; check the text, and the model's language")
    with atomically(out) as partial:
        write_manifest(partial, result.utterances)


def _transcript(text: str, encoding: str) -> str:
    from harken.corpora.folders import is_audio
    from harken.corpora.transcripts import read_transcript

    if is_audio(Path(text)):
        raise HarkenError(f"{text}: it is a recording; give the audio first, and then its text")
    # A mistyped name must not be aligned as words. Unlike Path's, this test takes any length.
    if not (os.path.isfile(text) or re.fullmatch(FILE_NAME, text)):  # noqa: PTH113
        return text
    read = read_transcript(Path(text), encoding)
    return read if isinstance(read, str) else "\n".join(cue.text for cue in read)


def _print_words(audio: Path, timeline: Timeline, format: str) -> None:
    from harken.text.scripts import respace

    entries = [entry for entry in timeline.entries if entry.word]
    if format == "json":
        words = [
            {
                "word": entry.word,
                "start": entry.start if entry.placed else None,
                "end": entry.end if entry.placed else None,
                "confidence": entry.confidence,
                "doubt": entry.doubt,
            }
            for entry in entries
        ]
        text = respace(" ".join(str(entry.word) for entry in entries))
        whole = {"file": str(audio), "text": text, "duration": timeline.seconds, "words": words}
        print(json.dumps(whole, ensure_ascii=False))
    else:
        for entry in entries:
            times = f"{entry.start:.2f}\t{entry.end:.2f}" if entry.placed else "-\t-"
            print(f"{times}\t{entry.word}\t{entry.confidence:.2f}\t{entry.doubt or ''}".rstrip())
    if doubted := sum(entry.doubt is not None for entry in entries):
        console.print(f"{doubted} of {len(entries)} words are in doubt", style="yellow")
    if stray := [entry.start for entry in timeline.entries if not entry.word]:
        console.print(f"the text misses some speech, first at {stray[0]:.2f} s", style="yellow")


def _report(result: Cut, seconds: float) -> None:
    for start, end, txt, reason in result.left_out:
        shown = visible(txt, SHOWN_CHARACTERS)
        console.print(f"left out {start:.2f} to {end:.2f} s: {reason}: {shown or '(no text)'}")
    kept = sum((piece.end or 0) - (piece.start or 0) for piece in result.utterances)
    console.print(f"{len(result.utterances)} utterances hold {kept:.1f} of {seconds:.1f} s")
