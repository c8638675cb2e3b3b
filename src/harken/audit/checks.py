"""The checks on each utterance, and the order of all checks."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import median

from harken.audio.meter import TELEPHONE_RATE, Sound
from harken.audit.characters import flag_characters
from harken.audit.findings import Audit, Entries, Entry
from harken.audit.parallel import parallel_map
from harken.audit.repeats import (
    flag_conflicts,
    flag_shared_audio,
    flag_shared_speakers,
    settle_keys,
)
from harken.progress import OnProgress
from harken.text.normaliser import TextNormaliser
from harken.text.scripts import UNSPACED

MAX_SECONDS = 40.0
# One encoder frame at the least subsampling. Training knows its own model's.
WINDOW_SECONDS = 0.085
SILENT_DB = -70
# Up to this level, audio that never rises above its noise is an idle line or an empty room.
HUM_DB, HUM_SNR = -50, -3
CLIPPED_SHARE = 0.002
# Read speech has 12. A character that is a syllable counts as two.
MAX_LETTERS_A_SECOND, SPARE_LETTERS = 25, 5
# Spelt letters and digits are slow, so a transcript is doubted only far below the corpus's pace.
SLOWEST_PACE, SLOW_SHARE, SPARE_SECONDS = 4, 1 / 4, 2
SYLLABLE = re.compile(f"[{UNSPACED}\uac00-\ud7a3]")
WORD_SECONDS = 0.3
# With less wideband audio than this, the corpus is a telephone corpus.
WIDEBAND_SHARE = 0.1
TEXTS_A_TASK = 500


def judge(
    entries: Entries, normaliser: TextNormaliser, max_seconds: float, on_progress: OnProgress
) -> Audit:
    _normalise(_kept(entries), normaliser, on_progress)
    for name, part in entries.items():
        for entry in part:
            if entry.kept and entry.sound:
                _check(entry, entry.sound, max_seconds, scored_only=name == "test")
        settle_keys(part)
        flag_conflicts(part)
    flag_shared_audio(entries)
    flag_shared_speakers(entries)
    kept = _kept(entries)
    _flag_narrowband(kept)
    _flag_scant_text(kept)
    flag_characters(kept)
    return Audit(entries)


def _kept(entries: Entries) -> list[Entry]:
    return [entry for part in entries.values() for entry in part if entry.kept]


def _normalise(entries: Sequence[Entry], normaliser: TextNormaliser, show: OnProgress) -> None:
    texts = [entry.utterance.txt for entry in entries]
    tasks = [texts[first : first + TEXTS_A_TASK] for first in range(0, len(texts), TEXTS_A_TASK)]
    results = parallel_map(partial(_normalised, normaliser), tasks, "checking text", show)
    for entry, text in zip(entries, (text for part in results for text in part), strict=True):
        entry.text = text


def _normalised(normaliser: TextNormaliser, texts: Sequence[str]) -> list[str]:
    return [normaliser(text) for text in texts]


def _check(entry: Entry, sound: Sound, max_seconds: float, scored_only: bool) -> None:
    utterance, seconds = entry.utterance, entry.seconds
    characters = len(entry.text) - entry.text.count(" ")
    if (entry.lost or 0) > WORD_SECONDS:
        entry.leave_out("damaged", f"{entry.lost:.1f} s of it cannot be decoded")
    elif seconds < WINDOW_SECONDS:
        entry.leave_out("too short", f"{1000 * seconds:.0f} ms is shorter than one frame's window")
    elif sound.loudest < (HUM_DB if sound.snr < HUM_SNR else SILENT_DB):
        entry.leave_out("silent", f"its loudest moment is at {sound.loudest:.0f} dBFS")
    elif not characters:
        blank = not utterance.txt.strip()
        detail = "it has no transcript" if blank else "normalising leaves no words of it"
        entry.leave_out("empty text", detail)
    elif _letters(entry.text) > MAX_LETTERS_A_SECOND * seconds + SPARE_LETTERS:
        detail = f"{characters} characters are more than {seconds:.2f} s of audio can hold"
        entry.leave_out("too much text", detail)
    elif seconds > max_seconds:
        note = entry.warn if scored_only else entry.leave_out
        note(
            "too long",
            f"{seconds:.1f} s is over the {max_seconds:g} s to train on; "
            "harken prepare --align-with MODEL cuts it",
        )
    if entry.kept:
        _warn(entry, sound)


def _letters(text: str) -> int:
    return len(text) - text.count(" ") + (0 if text.isascii() else len(SYLLABLE.findall(text)))


def _warn(entry: Entry, sound: Sound) -> None:
    utterance = entry.utterance
    reached = (utterance.start or 0) + entry.seconds
    if entry.lost is not None:
        entry.warn("damaged", "a short stretch of it cannot be decoded")
    elif utterance.end is not None and utterance.end > reached + WORD_SECONDS:
        entry.warn("ends early", f"the audio ends at {reached:.2f} s, not {utterance.end:.2f} s")
    if sound.clipped > CLIPPED_SHARE:
        entry.warn("clipped", f"{sound.clipped:.1%} of its samples are clipped")
    if entry.sides == "opposite":
        detail = f"its channels cancel when mixed, so channel {utterance.channel} is used"
        entry.warn("opposite phase", detail)


def _flag_scant_text(entries: Sequence[Entry]) -> None:
    heard = [(e, _letters(e.text), e.sound.active) for e in entries if e.sound and e.sound.active]
    usual = median([letters / seconds for _, letters, seconds in heard] or [0])
    least = SLOW_SHARE * max(usual, SLOWEST_PACE)
    for entry, letters, seconds in heard:
        if letters < least * (seconds - SPARE_SECONDS):
            entry.warn("too little text", f"it is too short for {seconds:.1f} s of speech or sound")


def _flag_narrowband(entries: Sequence[Entry]) -> None:
    narrow = [(e, e.sound.sample_rate) for e in entries if e.sound and e.sound.narrowband]
    if len(narrow) <= (1 - WIDEBAND_SHARE) * len(entries):
        for entry, rate in narrow:
            origin = "upsampled from 8 kHz to" if rate > TELEPHONE_RATE else "recorded at"
            entry.warn("narrowband", f"{origin} {rate / 1000:g} kHz, among wideband audio")
