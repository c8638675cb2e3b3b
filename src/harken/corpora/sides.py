"""Channels as people name them."""

from contextlib import suppress
from pathlib import Path

from harken.audio import AudioInfo, Clip
from harken.errors import HarkenError
from harken.manifest import Utterance

SIDES = dict.fromkeys(["left", "l", "a", "左"], 0) | dict.fromkeys(["right", "r", "b", "右"], 1)
ALL_CHANNELS = ("", "mono", "both", "mix", "mixed", "stereo")


def parse_channel(text: str, strict: bool = False) -> int | None:
    name = text.strip().lower().removesuffix(".0")
    if name.isdecimal() and len(name) < 3:
        return int(name)
    if strict and name not in SIDES and name not in ALL_CHANNELS:
        raise HarkenError(f"the channel {text!r:.40} is not 0, 1, left, right, A or B")
    return SIDES.get(name)


def channel_option(given: str) -> int | None:
    """What `--channel` names. None is the mix of all."""
    try:
        return parse_channel(given, strict=True)
    except HarkenError:
        raise HarkenError(f"--channel: give 0, 1, left, right or mix, not '{given}'") from None


def header_of(wav: Path) -> AudioInfo | None:
    with suppress(HarkenError):  # The audit reports what cannot be read.
        return Clip(wav).info()
    return None


def channel_count(wav: Path) -> int | None:
    info = header_of(wav)
    return info.channels if info else None


def count_from_zero(utterances: list[Utterance]) -> None:
    """Channels that start at 1, and go one past a file's last, were counted from 1."""
    sided = [(u.channel, u) for u in utterances if u.channel is not None]
    if sided and all(channel for channel, _ in sided):
        highest = max(channel for channel, _ in sided)
        counts = (channel_count(u.wav) for channel, u in sided if channel == highest)
        if next(filter(None, counts), None) == highest:
            for channel, utterance in sided:
                utterance.channel = channel - 1
