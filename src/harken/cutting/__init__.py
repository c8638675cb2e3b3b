"""A long recording and its transcript: when each word is spoken, and short utterances."""

from harken.cutting.pieces import Cut, LeftOut, cut
from harken.cutting.timeline import Timeline, align_recording

__all__ = ["Cut", "LeftOut", "Timeline", "align_recording", "cut"]
