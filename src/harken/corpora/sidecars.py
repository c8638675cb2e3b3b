"""A folder of audio, with a `.txt`, `.srt` or `.vtt` file beside each recording."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harken.corpora.folders import folded, is_audio, listing, suffix_rank, walk
from harken.corpora.naming import joined, split_named
from harken.corpora.splits import Split, Splits
from harken.corpora.transcripts import SUBTITLE_SUFFIXES, read_transcript
from harken.corpora.unpaired import some_of, without_audio, without_transcript
from harken.errors import HarkenError
from harken.manifest import Utterance

logger = logging.getLogger(__name__)

# Of several for one recording, the one that says most is read: voices and times, times, or text.
TRANSCRIPT_SUFFIXES = (*SUBTITLE_SUFFIXES, ".txt")
LANGUAGE_TAG = re.compile(r"\.[a-z]{2,3}(?:[-_][a-z\d]+)*$", re.IGNORECASE)
PAPERWORK = re.compile(r"(?:read.?me|licen[sc]e|copying|notice|changelog)\b", re.IGNORECASE)


def read_sidecars(path: Path, encoding: str) -> Splits:
    """`path` is the folder, or one recording or its subtitles."""
    if path.is_dir():
        files = [file for _, files in walk(path) for file in files]
    elif is_audio(path) or path.suffix.lower() in SUBTITLE_SUFFIXES:
        name = folded(path.name).partition(".")[0]
        files = [file for file in listing(path.parent) if folded(file.name).startswith(name)]
    else:
        return {}
    audio = list(filter(is_audio, files))
    transcripts = [file for file in files if file.suffix.lower() in TRANSCRIPT_SUFFIXES]
    if not path.is_dir():
        audio, transcripts = ([path], transcripts) if is_audio(path) else (audio, [path])
    paired, lone = _pair(audio, transcripts)
    if not paired:
        return {}
    if not path.is_dir():
        return {"all": [u for pair in paired.items() for u in _read_pair(*pair, encoding)]}
    found = _read_all({wav: paired.get(wav, []) for wav in _once_each(audio, paired)}, encoding)
    _warn_of_utf8((_best(*pair) for pair in paired.items()), encoding)
    for file in lone:
        if not PAPERWORK.match(file.name):
            found[file] = [without_audio("", file.with_suffix(".wav"), "")]
    splits = {file: _split_of(file, path) for file in found}
    # Alone among other folders, "Val" or "Dev" is somebody's name.
    if "train" not in splits.values() and not all(splits[wav] for wav in paired):
        splits = {}
    return joined((splits.get(file), utterances) for file, utterances in found.items())


def _once_each(audio: list[Path], paired: dict[Path, list[Path]]) -> list[Path]:
    """Labelled by a model, talk.mp4 would put the speech of talk.wav in another split."""
    forms: dict[tuple[Path, str], Path] = {}
    for wav in (*paired, *sorted(audio, key=suffix_rank)):
        forms.setdefault((wav.parent, wav.stem), wav)
    return [wav for wav in audio if wav in paired or forms[wav.parent, wav.stem] == wav]


def _read_all(paired: dict[Path, list[Path]], encoding: str) -> dict[Path, list[Utterance]]:
    """One refusal names the faulty transcripts, so that they are not found one run at a time."""
    found, faults = {}, {}
    for wav, transcripts in paired.items():
        try:
            found[wav] = list(_read_pair(wav, transcripts, encoding))
        except HarkenError as error:
            faults[transcripts[0]] = error
    if len(faults) > 1:
        first, *others = faults
        also = some_of(list(map(str, others)))
        raise HarkenError(f"{faults[first]} ({len(others):,} more cannot be read: {also})")
    if faults:
        raise faults.popitem()[1]
    return found


def _warn_of_utf8(files: Iterable[Path], encoding: str) -> None:
    """An encoding that is given for a few files holds for all, and garbles those in UTF-8."""
    if codecs.lookup(encoding).name.startswith("utf-8"):
        return
    if names := [str(file) for file in files if _is_utf8_beyond_ascii(file.read_bytes())]:
        logger.warning(
            "these look like UTF-8, which --encoding garbles; save the others as UTF-8 instead: "
            "%d (%s)",
            *(len(names), some_of(names)),
        )


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data


def _split_of(file: Path, root: Path) -> Split | None:
    return next(filter(None, map(split_named, file.parts[len(root.parts) : -1])), None)


def _pair(audio: list[Path], transcripts: list[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """The transcripts of each recording that has any, and those of none."""
    beside: dict[tuple[Path, str], Path] = {}
    ranked = sorted(audio, key=suffix_rank)
    for spell in (str, folded):
        for wav in ranked:
            beside.setdefault((wav.parent, spell(wav.name)), wav)
            beside.setdefault((wav.parent, spell(wav.stem)), wav)
    paired: dict[Path, list[Path]] = {}
    strays: dict[str, list[Path]] = {}
    for file in transcripts:
        stems = file.stem, LANGUAGE_TAG.sub("", file.stem)
        names = ((file.parent, spell(stem)) for stem in stems for spell in (str, folded))
        if found := next(filter(None, map(beside.get, names)), None):
            paired.setdefault(found, []).append(file)
        else:
            strays.setdefault(folded(file.stem), []).append(file)
    # Transcripts may have a folder of their own, as long as the names leave no doubt.
    namesakes: dict[str, list[Path]] = {}
    for wav in audio:
        namesakes.setdefault(folded(wav.stem), []).append(wav)
    for stem, (wav, *others) in namesakes.items():
        folders = {file.parent for file in strays.get(stem, [])}
        if len(folders) == 1 and not others and wav not in paired:
            paired[wav] = strays.pop(stem)
    return paired, [file for files in strays.values() for file in files]


def _read_pair(wav: Path, transcripts: list[Path], encoding: str) -> Iterator[Utterance]:
    if not transcripts:
        yield without_transcript(Utterance("", wav, ""))
        return
    transcript = read_transcript(_best(wav, transcripts), encoding) or ""
    if isinstance(transcript, str):
        yield Utterance("", wav, transcript)
    else:
        for cue in transcript:
            yield Utterance("", wav, cue.text, cue.start, cue.end, speaker=cue.speaker)


def _best(wav: Path, transcripts: list[Path]) -> Path:
    own_names = folded(wav.stem), folded(wav.name)
    untagged = [file for file in transcripts if folded(file.stem) in own_names]
    if not untagged and len({folded(file.stem) for file in transcripts}) > 1:
        names = " and ".join(file.name for file in transcripts)
        raise HarkenError(
            f"{wav}: {names} are in different languages; keep only the one that is spoken"
        )
    return min(untagged or transcripts, key=lambda f: TRANSCRIPT_SUFFIXES.index(f.suffix.lower()))
