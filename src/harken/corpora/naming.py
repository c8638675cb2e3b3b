"""What names say about splits, and keys for sources that have none."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harken.corpora.splits import NAMED_SPLITS, Split, Splits
from harken.errors import HarkenError
from harken.manifest import Utterance

logger = logging.getLogger(__name__)

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
UNDECODED = re.compile("[\udc80-\udcff]")
ORDER: tuple[Split, ...] = (*NAMED_SPLITS, "all")


def split_named(name: str) -> Split | None:
    return SPLIT_NAMES.get(name.strip().lower())


def split_within(name: str) -> Split | None:
    """The split of `train-clean-100` or `cuts_dev`. Kaldi's `train_dev` is for validation."""
    named = {split_named(word) for word in re.findall(r"[^\W\d_]+", name)}
    return next((split for split in reversed(ORDER) if split in named), None)


def bare_name(path: Path) -> str:
    return path.name.partition(".")[0].lower()


def choose_by_name(paths: Sequence[Path]) -> dict[Split, list[Path]]:
    """Subsets are joined, but `train` hides `train_sp` and `train_10k`, which would repeat it."""
    chosen = {}
    for split in ORDER:
        named = [path for path in paths if split_within(path.name) == split]
        if named:
            chosen[split] = [path for path in named if split_named(bare_name(path))] or named
    return chosen


def warn_of_unread(folder: Path, unread: Iterable[Path]) -> None:
    if names := [path.name for path in unread]:
        logger.warning("%s: not read: %s; name one itself to read it", folder, ", ".join(names))


def joined(parts: Iterable[tuple[Split | None, Iterable[Utterance]]]) -> Splits:
    """Beside named splits, what has no split is for training."""
    found: dict[Split | None, list[Utterance]] = {}
    for split, utterances in parts:
        found.setdefault(None if split == "all" else split, []).extend(utterances)
    if None in found:
        rest = found.pop(None)
        found.setdefault("train" if found else "all", []).extend(rest)
    return {split: found[split] for split in ORDER if split in found}


def give_keys(splits: Splits) -> None:
    """Name utterances that have no key by their file, and number the parts of a recording."""
    nameless = [u for split in splits.values() for u in split if not u.key]
    names = _short_names({u.wav for u in nameless})
    parts: Counter[Path] = Counter()
    for utterance in nameless:
        utterance.key = names[utterance.wav]
        if (utterance.start, utterance.end, utterance.channel) != (None, None, None):
            parts[utterance.wav] += 1
            utterance.key += f"-{parts[utterance.wav]:04d}"


def _short_names(files: set[Path]) -> Mapping[Path, str]:
    """A file's stem or, where others have that stem, as much of its path as differs."""
    alike: dict[str, list[Path]] = {}
    for file in files:
        if UNDECODED.search(str(file)):
            shown = UNDECODED.sub("?", str(file))
            raise HarkenError(f"{shown}: its name is not UTF-8; rename it")
        alike.setdefault(file.stem, []).append(file)
    names = {}
    for stem, group in alike.items():
        if len(group) == 1:
            names[group[0]] = stem
            continue
        shared = len(os.path.commonprefix([file.parent.parts for file in group]))  # noqa: RUF071
        folders = Counter(file.parent for file in group)
        for file in group:
            last = stem if folders[file.parent] == 1 else file.name
            names[file] = "-".join([*file.parent.parts[shared:], last])
    return names
