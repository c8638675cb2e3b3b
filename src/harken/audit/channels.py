"""Measures a corpus, and settles which channel each transcript means."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from harken.audit.ear import Heard
from harken.audit.findings import Entries, Entry
from harken.audit.listening import listen
from harken.corpora.splits import Splits, recording_of
from harken.corpora.unpaired import NO_AUDIO
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.progress import OnProgress

Channel = int | Literal["mix"] | None
"""What the user chose for the files with several channels, where the corpus names none."""

# The share of a speaker's one-sided segments in a call that must be on the same side.
SETTLED_SHARE = 0.9
WRONG_UNIT_RATIO, ROUNDING_SECONDS = 50, 1.0


def measure_splits(splits: Splits, channel: Channel, on_progress: OnProgress) -> Entries:
    """Each utterance is a copy, with its duration and, where one can be told, its channel."""
    utterances = [utterance for part in splits.values() for utterance in part]
    preferred = None if channel == "mix" else channel
    heard = listen([utterance.clip for utterance in utterances], preferred, on_progress)
    if channel is None and any(map(_is_two_sided, heard)):
        told = _told_by_speaker(utterances, heard)
        clips = [replace(utterances[index].clip, channel=side) for index, side in told.items()]
        for index, hearing in zip(told, listen(clips, None, on_progress), strict=True):
            heard[index] = hearing
        _refuse_calls(utterances, heard)
    entries = map(_entry, utterances, heard, strict=True)
    measured = {name: [next(entries) for _ in part] for name, part in splits.items()}
    if channel is None:
        for entry in (entry for part in measured.values() for entry in part):
            if entry.kept and entry.sides == "different":
                entry.leave_out(
                    "two sides", "both sides talk in it, and nothing tells which it means"
                )
    return measured


def _entry(utterance: Utterance, heard: Heard) -> Entry:
    if isinstance(heard, str):
        entry = Entry(replace(utterance))
        lone = utterance.extra == NO_AUDIO  # Its file's name is only a guess.
        entry.leave_out("unreadable", "no recording goes with this text" if lone else heard)
        return entry
    seconds = round(heard.sound.seconds, 4)
    copy = replace(utterance, duration=seconds, channel=heard.channel)
    entry = Entry(copy, heard.sound, heard.sides, heard.lost)
    if heard.lost is None and (doubt := _wrong_times(utterance, seconds)):
        entry.leave_out("wrong times", doubt)
    return entry


def _wrong_times(listed: Utterance, seconds: float) -> str | None:
    """Why a list's times cannot be of the `seconds` of audio that they gave."""
    reached = (listed.start or 0) + seconds
    if listed.end is not None and listed.end > WRONG_UNIT_RATIO * reached:
        return (
            f"it ends at {listed.end:g} s and the audio at {reached:.2f} s; "
            "columns of milliseconds need names such as start_ms and end_ms"
        )
    if listed.end is None and listed.duration and seconds > listed.duration + ROUNDING_SECONDS:
        return (
            f"its duration is {listed.duration:g} s and its audio has {seconds:.2f} s; "
            "only fields named start and end cut a recording"
        )
    return None


def _is_two_sided(heard: Heard) -> bool:
    return not isinstance(heard, str) and heard.sides == "different"


def _told_by_speaker(utterances: Sequence[Utterance], heard: Sequence[Heard]) -> dict[int, int]:
    """A speaker stays on one side of a call, also while the other cuts in."""
    votes: dict[object, Counter[int]] = defaultdict(Counter)
    for utterance, hearing in zip(utterances, heard, strict=True):
        if utterance.speaker and not isinstance(hearing, str) and hearing.channel is not None:
            votes[recording_of(utterance), utterance.speaker][hearing.channel] += 1
    told = {}
    for index, utterance in enumerate(utterances):
        sides = votes.get((recording_of(utterance), utterance.speaker))
        if sides and _is_two_sided(heard[index]):
            ((side, count),) = sides.most_common(1)
            if count >= SETTLED_SHARE * sides.total():
                told[index] = side
    return told


def _refuse_calls(utterances: Sequence[Utterance], heard: Sequence[Heard]) -> None:
    """Where most segments of a call tell their side, the others are only left out."""
    balance: Counter[object] = Counter()
    for utterance, hearing in zip(utterances, heard, strict=True):
        balance[recording_of(utterance)] += 1 if _is_two_sided(hearing) else -1
    calls = {
        recording_of(utterance): utterance
        for utterance, hearing in zip(utterances, heard, strict=True)
        if _is_two_sided(hearing) and balance[recording_of(utterance)] >= 0
    }
    if calls:
        others = f" (and in {len(calls) - 1} more recordings)" if len(calls) > 1 else ""
        raise HarkenError(
            f"{next(iter(calls.values())).wav}: its channels hold different speech{others}, and "
            "nothing tells which one the transcript means; give each transcript a 'channel' field "
            "or column (0 is left, 1 is right), or run harken prepare with --channel 0, "
            "--channel 1, or --channel mix if the transcripts cover both sides"
        )
