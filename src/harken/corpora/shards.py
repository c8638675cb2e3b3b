"""WeNet's shards: a list of tar files, each with `KEY.txt` beside `KEY.wav` or other audio."""

import re
import tarfile
from pathlib import Path

from harken.corpora.folders import by_name, is_audio
from harken.corpora.splits import NAMED_SPLITS, Split
from harken.corpora.unpaired import without_audio, without_transcript
from harken.errors import HarkenError
from harken.manifest import Utterance, from_fields, locator
from harken.storage import DEFAULT_ENCODING, Record, decoding, parse_record, read_lines

TAR_NAME = re.compile(r"\.(?:tar(?:\.(?:gz|bz2|xz))?|tgz)$", re.IGNORECASE)
COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
MAX_TEXT_BYTES = 10_000_000


def shard_lists(path: Path, encoding: str = DEFAULT_ENCODING) -> dict[Split, list[Path]]:
    """The tar files of a shard list, or of a folder's `train.list`, `dev.list` and `test.list`."""
    files: dict[Split, Path] = {"all": path}
    if path.is_dir():
        names = by_name(path)
        files = {split: file for split in NAMED_SPLITS if (file := names.get(f"{split}.list"))}
    lists = {split: _read_list(file, encoding) for split, file in files.items()}
    return {split: tars for split, tars in lists.items() if tars}


def read_shard(tar: Path, encoding: str = DEFAULT_ENCODING) -> list[Utterance]:
    """Read headers and texts. The audio stays where it is, and each utterance has its span."""
    entries: list[Record] = []
    latest: dict[str, Record] = {}
    try:
        with tar.open("rb") as file:
            if file.peek().startswith(COMPRESSED):
                raise HarkenError(
                    f"{tar}: a compressed tar cannot be read in place; "
                    "decompress it (gunzip, for .tar.gz) and list the .tar file"
                )
            with tarfile.open(fileobj=file, mode="r:") as archive:
                for member in filter(tarfile.TarInfo.isfile, archive):
                    key = member.name.removeprefix("./").rpartition(".")[0]
                    if values := _read_member(archive, member, tar, encoding):
                        # A key that comes again is another utterance, for the audit to report.
                        if (
                            key not in latest
                            or {"txt", "span"} & latest[key].keys() & values.keys()
                        ):
                            latest[key] = {"key": key}
                            entries.append(latest[key])
                        latest[key] |= values
                # tarfile takes a header that is cut short or damaged for the end.
                file.seek(archive.offset)
                if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise tarfile.ReadError
    except OSError as error:
        raise HarkenError(f"{tar}: {error.strerror}") from None
    except tarfile.TarError, OverflowError, ValueError:  # A PAX header's numbers go unchecked.
        raise HarkenError(f"{tar}: not a whole tar file") from None
    return [_utterance(tar, entry) for entry in entries]


def _read_list(path: Path, encoding: str) -> list[Path]:
    if not path.is_file() or path.suffix.lower() not in (".list", ".lst", ".txt", ""):
        return []
    names = filter(None, map(str.strip, read_lines(path, encoding)))
    if not TAR_NAME.search(first := next(names, "")):
        return []
    tars, locate = [], locator(path.parent)
    for name in (name.removeprefix("file://") for name in (first, *names)):
        if "://" in name:
            raise HarkenError(f"{path}: {name} is not fetched; download it, and list its path")
        tars.append(locate(name))
    return tars


def _read_member(
    archive: tarfile.TarFile, member: tarfile.TarInfo, tar: Path, encoding: str
) -> Record:
    name = Path(member.name)
    if name.name.startswith("._"):  # macOS adds one for each file.
        return {}
    if is_audio(name):
        return {"span": (member.offset_data, member.size)}
    if name.suffix.lower() not in (".txt", ".json") or not (file := archive.extractfile(member)):
        return {}
    if member.size > MAX_TEXT_BYTES:
        raise HarkenError(
            f"{tar}, {name}: over {MAX_TEXT_BYTES:,} bytes, too long for a transcript"
        )
    with decoding(f"{tar}, {name}", encoding):
        text = file.read().decode(encoding).strip()
    if name.suffix.lower() == ".txt":
        return {"txt": text}
    try:
        return {field: v for field, v in parse_record(text).items() if field not in ("txt", "span")}
    except HarkenError as error:
        raise HarkenError(f"{tar}, {name}: {error}") from None


def _utterance(tar: Path, entry: Record) -> Utterance:
    try:
        utterance = from_fields({"txt": ""} | entry | {"wav": tar.name}, lambda _: tar)
    except HarkenError as error:
        raise HarkenError(f"{tar}, {entry['key']}: {error}") from None
    if "span" not in entry:
        return without_audio(
            utterance.key, tar.parent / f"{tar.name}#{entry['key']}", utterance.txt
        )
    return utterance if "txt" in entry else without_transcript(utterance)
