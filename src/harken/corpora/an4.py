"""CMU's AN4: `etc/an4_SPLIT.fileids` and `.transcription`, with the audio under `wav/`."""

import re
from pathlib import Path

from harken.corpora.splits import Split, Splits
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.storage import exists, read_lines, read_text

KEY = re.compile(r"\(([^()]+)\)\s*$")
SENTENCE_MARK = re.compile(r"</?s>", re.IGNORECASE)
AUDIO_SUFFIXES = (".flac", ".wav", ".sph")


def read_an4(path: Path, encoding: str) -> Splits:
    """`path` is the corpus, or one of its transcription files."""
    if path.suffix.lower() == ".transcription":
        return {"all": _read_transcription(path, encoding)}
    names: tuple[Split, ...] = ("train", "test")
    files = {name: path / "etc" / f"an4_{name}.transcription" for name in names}
    return {name: _read_transcription(f, encoding) for name, f in files.items() if f.is_file()}


def _read_transcription(path: Path, encoding: str) -> list[Utterance]:
    file_list = path.with_suffix(".fileids")
    audio_folder = path.resolve().parent.parent / "wav"
    names = read_text(file_list, encoding).replace("\\", "/").split()
    stems = {Path(name).name: audio_folder / name for name in names}
    utterances = []
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if line.isspace():
            continue
        key = KEY.search(line)
        if key is None or key[1] not in stems:
            raise HarkenError(f"{path}, line {number}: it does not end in a (key) of {file_list}")
        stem = stems[key[1]]
        choices = [Path(f"{stem}{suffix}") for suffix in AUDIO_SUFFIXES]
        wav = next(filter(exists, choices), choices[0])
        text = SENTENCE_MARK.sub("", line[: key.start()]).strip()
        utterances.append(Utterance(key=stem.name, wav=wav, txt=text, speaker=stem.parent.name))
    return utterances
