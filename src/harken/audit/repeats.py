"""What occurs twice: keys and audio in a split, audio and speakers in two."""

import itertools
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harken.audit.findings import Entries, Entry
from harken.corpora.splits import NAMED_SPLITS, Split, recording_of, speakers_of
from harken.text.scripts import WORD

# Of two splits that share audio, the earlier gives it up, so that no test set is changed.
ORDER: tuple[Split, ...] = ("all", *NAMED_SPLITS)
# Neighbouring segments often share their margins.
OVERLAP_SECONDS = 0.5
UNTIMED_TEXTS = 3


def settle_keys(entries: Sequence[Entry]) -> None:
    """A repeated line is left out. Another utterance with the same key gets a new one."""
    taken = {entry.utterance.key for entry in entries}
    uses: Counter[str] = Counter()
    seen = set()
    for entry in entries:
        if not entry.kept:
            continue
        key = entry.utterance.key
        if (identity := (key, entry.digest, entry.text)) in seen:
            entry.leave_out("duplicate key", "it repeats an earlier utterance exactly")
            continue
        seen.add(identity)
        uses[key] += 1
        if uses[key] > 1:
            while (fresh := f"{key}-{uses[key]}") in taken:
                uses[key] += 1
            taken.add(fresh)
            entry.utterance.key = fresh
            entry.warn("duplicate key", f"another utterance is called {key}, so it was renamed")


def flag_conflicts(entries: Sequence[Entry]) -> None:
    _leave_out_untimed(entries)
    firsts: dict[bytes, Entry] = {}
    for entry in entries:
        if entry.kept and (first := firsts.setdefault(entry.digest, entry)).text != entry.text:
            detail = f"{first.utterance.key} has the same audio and another transcript"
            entry.warn("conflicting text", detail)


def _leave_out_untimed(entries: Sequence[Entry]) -> None:
    """Where a list's times have unusual names, each segment's text gets the whole recording."""
    uses = Counter(entry.digest for entry in entries if entry.kept)
    groups = defaultdict(list)
    for entry in entries:
        if entry.kept and uses[entry.digest] >= UNTIMED_TEXTS:
            groups[recording_of(entry.utterance), entry.digest].append(entry)
    for group in groups.values():
        texts = [set(WORD.findall(text)) for text in dict.fromkeys(e.text for e in group)]
        # Several people's transcripts of the same speech share most of their words.
        unlike = sum(2 * len(a & b) < min(len(a), len(b)) for a, b in itertools.pairwise(texts))
        if len(texts) >= UNTIMED_TEXTS and 2 * unlike >= len(texts) - 1:
            for entry in group:
                entry.leave_out(
                    "conflicting text",
                    f"the same audio has {len(texts)} unlike transcripts; if they are of its "
                    "parts, give their times in fields or columns named start and end",
                )


def flag_shared_audio(entries: Entries) -> None:
    for (_, earlier), (name, later) in _pairs(entries):
        finder = _Finder(later)
        shared = [(entry, twin) for entry in earlier if (twin := finder.twin(entry))]
        # Then it is no slip, but a check that the model can fit its own training data.
        deliberate = 2 * len(shared) > len(earlier)
        for entry, twin in shared:
            note = entry.warn if deliberate else entry.leave_out
            note("shared audio", f"its audio is also in {name}, as {twin.utterance.key}")


def flag_shared_speakers(entries: Entries) -> None:
    """One finding for each speaker, on their first utterance in the later split."""
    for (name, earlier), (_, later) in _pairs(entries):
        speakers = speakers_of([entry.utterance for entry in (*earlier, *later)])
        there, here = Counter(speakers[: len(earlier)]), Counter(speakers[len(earlier) :])
        for entry, speaker in zip(later, speakers[len(earlier) :], strict=True):
            if speaker is not None and (count := there.pop(speaker, 0)):
                entry.warn(
                    "shared speaker",
                    f"speaker {entry.utterance.speaker} is also in {name} "
                    f"(utterances: {count} there, {here[speaker]} here)",
                )


def _pairs(entries: Entries) -> Iterator[list[tuple[Split, list[Entry]]]]:
    for pair in itertools.combinations([name for name in ORDER if name in entries], 2):
        yield [(name, [entry for entry in entries[name] if entry.kept]) for name in pair]


class _Finder:
    """Finds an utterance with the same samples, or with some of the same stretch of a file."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_digest = {entry.digest: entry for entry in reversed(entries)}
        # For each channel of each recording: the starts, and who reaches furthest by each.
        self._spans: dict[object, dict[int | None, tuple[list[float], list[Entry]]]]
        self._spans = defaultdict(dict)
        for entry in sorted(entries, key=_start):
            channels = self._spans[recording_of(entry.utterance)]
            starts, furthest = channels.setdefault(entry.utterance.channel, ([], []))
            starts.append(_start(entry))
            furthest.append(max([entry, *furthest[-1:]], key=_end))

    def twin(self, entry: Entry) -> Entry | None:
        if entry.digest in self._by_digest:
            return self._by_digest[entry.digest]
        own = entry.utterance.channel
        for channel, (starts, furthest) in self._spans.get(
            recording_of(entry.utterance), {}
        ).items():
            count = bisect_left(starts, _end(entry) - OVERLAP_SECONDS)
            heard = own is None or channel in (own, None)
            if heard and count and _end(furthest[count - 1]) > _start(entry) + OVERLAP_SECONDS:
                return furthest[count - 1]
        return None


def _start(entry: Entry) -> float:
    return entry.utterance.start or 0.0


def _end(entry: Entry) -> float:
    return _start(entry) + entry.seconds
