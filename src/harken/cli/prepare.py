"""`harken prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from harken.cli.console import hint
from harken.cli.options import load_model
from harken.cli.status import progress_bar
from harken.errors import HarkenError
from harken.storage import DEFAULT_ENCODING, require_unused

if TYPE_CHECKING:
    from harken.preparation.summary import Summary

EXAMPLES_A_KIND = 3
LINE_CHARACTERS = 300
MIN_CONFIDENCE = 0.8


def prepare(
    source: Path,
    /,
    *,
    out: Path,
    encoding: Annotated[str, Parameter(show_default=False)] = DEFAULT_ENCODING,
    language: str | None = None,
    verbatim: bool = False,
    channel: str | None = None,
    speaker_folders: bool = False,
    trim: bool = False,
    align_with: Path | None = None,
    label_with: Path | None = None,
    min_confidence: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = MIN_CONFIDENCE,
    max_seconds: float = 40.0,
    split: Literal["train", "dev", "test"] | None = None,
    shards: bool = False,
    in_place: bool = False,
) -> None:
    """Check recordings and transcripts, and write them as a folder to train on.

    Parameters
    ----------
    source
        A folder of audio with transcripts or subtitles, a table, a manifest or a known corpus.
    out
        The folder to write. It must not hold anything yet.
    encoding
        Of the source's text, if it is not UTF-8: such as utf-16, gb18030 or cp1252.
    language
        A code such as en, zh or de. Without it, the language is told from the transcripts.
    verbatim
        Keep the transcripts as they are written, with their case, punctuation and digits.
    channel
        The side of a call that the transcripts mean: 0 or left, 1 or right, or mix for both.
    speaker_folders
        Each speaker has a subfolder. Then dev and test get voices that are not trained on.
    trim
        Cut off the silence before and after the speech.
    align_with
        A model with a CTC head, with which to cut the utterances that are too long.
    label_with
        A model, such as openai/whisper-base, to cut and transcribe the audio that has no text.
    min_confidence
        Of that model's utterances, keep those whose words have this mean confidence.
    max_seconds
        The longest utterance to train on.
    split
        Put everything in this split, and make no others.
    shards
        Write tar shards, which training streams, instead of manifests.
    in_place
        Refer to the audio where it is, instead of linking or copying it.
    """
    from harken.corpora.sides import channel_option
    from harken.preparation import prepare as preparation
    from harken.preparation.labelling import Labeller, labelling_options
    from harken.text.language import OTHER

    if shards and in_place:
        raise HarkenError("shards hold their own audio, so --shards cannot go with --in-place")
    if label_with is None and min_confidence != MIN_CONFIDENCE:
        raise HarkenError("--min-confidence chooses among a model's labels; give --label-with")
    side = channel_option(channel or "")
    values = {
        "encoding": encoding,
        "text": {"language": language, "verbatim": verbatim},
        "channel": "mix" if channel and side is None else side,
        "speaker_folders": speaker_folders,
        "trim": trim,
        "max_seconds": max_seconds,
        "split": split,
        "audio": "shards" if shards else "in place" if in_place else "linked",
    }
    settings = preparation.Preparation.parse(values, "options")
    require_unused(out)  # Before a model is converted.
    aligner = labeller = None
    if label_with is not None:
        spoken = None if settings.text.language == OTHER else settings.text.language
        options = labelling_options(settings.max_seconds)
        recognizer = load_model(label_with, None, language=spoken, **options)
        name = label_with.resolve().name if label_with.exists() else label_with.as_posix()
        labeller = Labeller(recognizer, name, min_confidence)
    if align_with is not None:
        aligner = load_model(align_with, method="ctc-greedy").backend
    with progress_bar("preparing") as on_progress:
        summary = preparation.prepare(source, out, settings, aligner, on_progress, labeller)
    _print(summary, out)
    if not summary.speaker_seconds and len(summary.rows) > 1:
        hint("no speakers are named, so dev and test may have voices from train and score too well")
        hint("if each speaker has a subfolder, prepare it again with --speaker-folders")
    if summary.rows[0][0] == "train":
        command = "harken", "train", "finetune", "--train", out, "--out", "runs/mine"
        hint("next:", *command, "train.max_minutes=60")


def _print(summary: Summary, out: Path) -> None:
    from harken.pages import visible
    from harken.preparation.lists import LEFT_OUT_FILE, WARNINGS_FILE
    from harken.preparation.page import PAGE_FILE
    from harken.preparation.summary import HEADINGS

    lines = [
        f"{name:5}  " + "  ".join(map(str.rjust, figures, map(len, HEADINGS[1:]), strict=False))
        for name, *figures in (HEADINGS, *summary.rows)
    ]
    rates = (f"{rate} ({count:,})" for rate, count in summary.rates.most_common())
    lines += ["", f"sample rates: {'; '.join(rates)}", summary.text, ""]
    for group in summary.groups:
        lines.append(f"{group.kind}: {len(group.findings):,} {group.outcome}")
        lines += [f"  {f.utterance.key}: {f.detail}" for f in group.findings[:EXAMPLES_A_KIND]]
        if (more := len(group.findings) - EXAMPLES_A_KIND) > 0:
            name = LEFT_OUT_FILE if group.left_out else WARNINGS_FILE
            lines.append(f"  and {more:,} more, in {out / name}")
    lines.append(
        f"kept {len(summary.seconds):,} ({summary.warned:,} with a warning), "
        f"left out {summary.left_out:,}; see {out / PAGE_FILE}"
    )
    for line in lines:
        print(visible(line, LINE_CHARACTERS + len(str(out))))
