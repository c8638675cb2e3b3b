"""Common Voice: `clips/`, beside `train.tsv`, `dev.tsv` and `test.tsv`."""

from pathlib import Path

from harken.corpora.folders import by_name
from harken.corpora.naming import joined
from harken.corpora.splits import Split, Splits
from harken.corpora.table import read_table
from harken.storage import read_lines


def read_common_voice(path: Path, encoding: str) -> Splits:
    """`validated.tsv` holds all three splits again; `other` and `invalidated` are not verified."""
    names = by_name(path)
    splits: tuple[Split, ...] = ("train", "dev", "test")
    files = {split: names[f"{split}.tsv"] for split in splits if f"{split}.tsv" in names}
    if not files and "validated.tsv" in names:
        files = {"all": names["validated.tsv"]}
    if not any("client_id" in next(read_lines(f, encoding), "").lower() for f in files.values()):
        return {}
    return joined(
        (split, part)
        for split, file in files.items()
        for part in read_table(file, encoding).values()
    )
