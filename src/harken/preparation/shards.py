"""Writes tar shards as WeNet reads them: `KEY.txt` beside `KEY.flac`, and our `KEY.json`."""

import hashlib
import io
import json
import random
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

from harken.audio.encoding import encode
from harken.audit.parallel import parallel_map
from harken.manifest import Utterance, to_fields
from harken.progress import OnProgress

SHARD_FOLDER = "shards"
UTTERANCES_A_SHARD = 1000
# WeNet takes a member with any other suffix for a field, not for audio.
WENET_SUFFIXES = {".flac", ".mp3", ".m4a", ".ogg", ".opus", ".wav", ".wma"}
# They describe the source's file, not the shard's.
SOURCE_FIELDS = {"wav", "txt", "start", "end", "channel", "span"}
UNSAFE = re.compile(r"[^\w+=@-]|^[+=@-]")
NAME_CHARACTERS = 60


def write_shards(
    folder: Path, split: str, utterances: Sequence[Utterance], on_progress: OnProgress
) -> Path:
    """Returns the list of them. Keys must be unique."""
    # A shuffle buffer holds too little to mix speakers who come one after another.
    shuffled = random.Random(0).sample(utterances, len(utterances))
    count = -(-len(shuffled) // UTTERANCES_A_SHARD)
    names = [f"{SHARD_FOLDER}/{split}-{index:06d}.tar" for index in range(count)]
    (folder / SHARD_FOLDER).mkdir(exist_ok=True)
    tasks = [(folder / name, shuffled[index::count]) for index, name in enumerate(names)]
    parallel_map(_write_shard, tasks, f"writing {split} shards", on_progress)
    listed = folder / f"{split}.list"
    listed.write_text("".join(f"{name}\n" for name in names), encoding="utf-8", newline="\n")
    return listed


def _write_shard(task: tuple[Path, Sequence[Utterance]]) -> None:
    path, utterances = task
    with tarfile.open(path, "w") as archive:
        for utterance in utterances:
            fields = {k: v for k, v in to_fields(utterance).items() if k not in SOURCE_FIELDS}
            suffix, audio = _audio(utterance)
            members = {
                ".txt": utterance.txt.encode(),
                suffix: audio,
                ".json": json.dumps(fields, ensure_ascii=False).encode(),
            }
            for suffix, content in members.items():
                member = tarfile.TarInfo(_member_name(utterance.key) + suffix)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _member_name(key: str) -> str:
    """No name leaves the folder it is unpacked in. The JSON member has the true key."""
    if key and len(key) <= NAME_CHARACTERS and not UNSAFE.search(key):
        return key
    digest = hashlib.sha256(key.encode()).hexdigest()[:12]
    return f"{UNSAFE.sub('_', key)[:NAME_CHARACTERS]}-{digest}"


def _audio(utterance: Utterance) -> tuple[str, bytes]:
    clip, suffix = utterance.clip, utterance.wav.suffix.lower()
    whole = not clip.start and clip.end is None and clip.channel is None and clip.span is None
    info = clip.info()
    # WeNet would take the first of several channels, where we take their mix.
    if whole and suffix in WENET_SUFFIXES and info.channels == 1:
        return suffix, clip.path.read_bytes()
    return ".flac", encode(clip.read(info.sample_rate), info.sample_rate, "flac")
