"""WeNet's shards: a list of tar files, each with `KEY.txt` beside `KEY.wav` or other audio."""

import tarfile
from pathlib import Path

from harken.corpora.splits import Split
from harken.errors import HarkenError
from harken.manifest import Utterance, from_fields, locator, parse_record
from harken.storage import DEFAULT_ENCODING, read_lines


def shard_lists(path: Path, encoding: str = DEFAULT_ENCODING) -> dict[Split, list[Path]]:
    names: tuple[Split, ...] = ("train", "dev", "test")
    files: dict[Split, Path] = {"all": path}
    if path.is_dir():
        files = {name: path / f"{name}.list" for name in names}
    lists = {}
    for name, file in files.items():
        if file.is_file() and file.suffix == ".list":
            lines = filter(None, map(str.strip, read_lines(file, encoding)))
            if (first := next(lines, "")).endswith(".tar"):
                lists[name] = list(map(locator(file.parent), [first, *lines]))
    return lists


def read_shard(tar: Path, encoding: str = DEFAULT_ENCODING) -> list[Utterance]:
    found: dict[str, dict] = {}
    try:
        with tarfile.open(tar, "r:") as archive:
            for member in archive:
                key, _, suffix = member.name.rpartition(".")
                values = found.setdefault(key, {"key": key, "wav": tar.name, "txt": ""})
                if suffix in ("txt", "json"):
                    text = archive.extractfile(member).read().decode(encoding).strip()
                    values |= {"txt": text} if suffix == "txt" else parse_record(text)
                else:
                    values["span"] = member.offset_data, member.size
    except (OSError, tarfile.TarError) as error:
        raise HarkenError(f"{tar}: {error}") from None
    return [from_fields(values, lambda _: tar) for values in found.values()]
