"""Common Voice: `clips/`, beside `train.tsv`, `dev.tsv` and `test.tsv`."""

from pathlib import Path

from harken.corpora.folders import by_name
from harken.corpora.naming import joined
from harken.corpora.splits import NAMED_SPLITS, Splits
from harken.corpora.table import read_table
from harken.storage import first_line


def read_common_voice(path: Path, encoding: str) -> Splits:
    """`validated.tsv` holds all three splits again; `other` and `invalidated` are not verified."""
    names = by_name(path)
    files = {split: file for split in NAMED_SPLITS if (file := names.get(f"{split}.tsv"))}
    if not files and "validated.tsv" in names:
        files = {"all": names["validated.tsv"]}
    if not any("client_id" in first_line(f, encoding).lower() for f in files.values()):
        return {}
    return joined(
        (split, part)
        for split, file in files.items()
        for part in read_table(file, encoding).values()
    )
