"""Training, validation and test splits."""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

from harken.errors import HarkenError
from harken.manifest import Utterance

Split = Literal["train", "dev", "test", "all"]
Splits = dict[Split, list[Utterance]]
NAMED_SPLITS: tuple[Split, ...] = ("train", "dev", "test")

HELD_OUT_SHARE = 1 / 12
MAX_HELD_OUT = 2000

ROLE = re.compile(
    r"(agent|customer|caller|callee|client|operator|advis[eo]r|rep|representative|user|assistant"
    r"|interviewer|interviewee|respondent|participant|moderator|host|guest|doctor|patient|teacher"
    r"|student|male|female|left|right|unknown|none|n/a|客服|客户|坐席|用户)([ _-]?[1-9])?"
)
NUMBERED = re.compile(r"[a-z\d]|(speaker|spkr?|s|channel|ch|说话人)[ _-]?([a-z]|\d{1,2})")


def recording_of(utterance: Utterance) -> str:
    return f"{utterance.wav}:{utterance.span[0]}" if utterance.span else str(utterance.wav)


def speakers_of(utterances: Sequence[Utterance]) -> list[str | None]:
    """Who speaks in each. None where that is unknown, or the label is a part that anyone plays."""
    labels = [(utterance.speaker or "").strip().casefold() for utterance in utterances]
    # An accent stored apart from its letter, or a full-width letter, makes no other person.
    spellings: dict[str, str] = {}
    labels = [spellings.setdefault(unicodedata.normalize("NFKC", each), each) for each in labels]
    distinct = set(labels)
    roles = {"", *filter(ROLE.fullmatch, distinct)}
    numbered = set(filter(NUMBERED.fullmatch, distinct))
    together = defaultdict(set)
    for utterance, label in zip(utterances, labels, strict=True):
        if label in numbered:
            together[recording_of(utterance)].add(label)
    # Numbers that start again in each recording are no more than one recording holds.
    # Each side of a call may be a file of its own.
    most = max(map(len, together.values()), default=0)
    only_a_pair = len(numbered) <= 2 and numbered | roles >= distinct
    if len(together) > 1 and (only_a_pair or 1 < len(numbered) <= most):
        roles |= numbered
    return [None if label in roles else label for label in labels]


def voices_of(utterances: Sequence[Utterance]) -> list[str]:
    """What must not be in two splits: the speaker or, where that is unknown, the recording."""
    speakers = speakers_of(utterances)
    return [speaker or recording_of(u) for u, speaker in zip(utterances, speakers, strict=True)]


def hold_out(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Split off some speakers for validation: the same ones whatever the training seed.

    With too few speakers to spare one, it takes whole recordings, and failing that utterances.
    """
    if len(utterances) < 2:
        raise HarkenError("one utterance is too few to hold any out; give --dev")
    choices = (_draw(groups, len(utterances)) for groups in _groupings(utterances))
    held = next(filter(None, choices))
    kept = [u for index, u in enumerate(utterances) if index not in held]
    return kept, [utterances[index] for index in sorted(held)]


def assign_splits(
    utterances: Sequence[Utterance], contents: Sequence[Hashable], held: Sequence[Split]
) -> list[Split]:
    """Give each a split: train, or one of `held` as far as there are speakers for them.

    Unlike `hold_out`, it parts a speaker only if there is no other. Utterances with the same
    `contents` always stay together.
    """
    assigned: list[Split] = ["train"] * len(utterances)
    groups = next((g for g in _groupings(utterances, contents) if len(g) > 1), {})
    for name in held[: max(len(groups) - 1, 0)]:
        smallest = min(groups.values(), key=len)
        chosen = _draw(groups, len(utterances)) or set(smallest)
        # A test set is not worth half of the training data.
        if name != held[0] and 2 * (assigned.count("train") - len(chosen)) < len(utterances):
            break
        for index in chosen:
            assigned[index] = name
        groups = {label: group for label, group in groups.items() if group[0] not in chosen}
    return assigned


Groups = dict[str, list[int]]


def _groupings(
    utterances: Sequence[Utterance], contents: Sequence[Hashable] = ()
) -> Iterator[Groups]:
    """Ways to group the utterances, from the one that leaks least."""
    recordings = [recording_of(utterance) for utterance in utterances]
    voices = voices_of(utterances)
    # An agent who talks to every customer ties all the calls together.
    if _draw(both := _linked(voices, recordings, contents), len(utterances)):
        yield both
    yield _linked(voices, contents)
    yield _linked(recordings, contents)
    yield _linked([str(index) for index in range(len(utterances))], contents)


def _linked(labels: Sequence[str], *ties: Sequence[Hashable]) -> Groups:
    """Group by label, and join the groups whose members share a value in one of `ties`."""
    parents = {label: label for label in labels}

    def root(label: str) -> str:
        while parents[label] != label:
            parents[label] = parents[parents[label]]
            label = parents[label]
        return label

    for tie in ties:
        firsts: dict[Hashable, str] = {}
        for value, label in zip(tie, labels, strict=False):
            if (first := firsts.setdefault(value, label)) != label:
                parents[root(label)] = root(first)
    groups: Groups = {}
    for index, label in enumerate(labels):
        groups.setdefault(root(label), []).append(index)
    return groups


def _draw(groups: Groups, total: int) -> set[int]:
    """Some of the groups but never all, or none if each is far too large."""
    wanted = min(total * HELD_OUT_SHARE, MAX_HELD_OUT)
    most = min(max(3 * wanted, 1), sum(map(len, groups.values())) - 1)
    held: set[int] = set()
    for label in random.Random(0).sample(sorted(groups), len(groups)):
        if len(held) < wanted and len(held) + len(groups[label]) <= most:
            held.update(groups[label])
    return held
