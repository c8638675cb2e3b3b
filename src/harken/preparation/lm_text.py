"""The text for a language model: text files, subtitles, folders of them, and corpora."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harken.corpora import choose_split, read_corpus
from harken.corpora.folders import is_audio, suffix_of, walk
from harken.corpora.lists import OTHER_TABLES, SUFFIXES, candidates
from harken.corpora.naming import split_named, split_within, warn_of_unread
from harken.corpora.sidecars import PAPERWORK
from harken.corpora.splits import Split
from harken.corpora.subtitles import read_subtitles
from harken.corpora.transcripts import SUBTITLE_SUFFIXES
from harken.corpora.unpaired import NAMES_SHOWN
from harken.errors import HarkenError
from harken.lm.arpa_reader import is_arpa
from harken.lm.container import kind_of
from harken.lm.prose import sentences
from harken.progress import OnProgress, quietly
from harken.storage import DEFAULT_ENCODING, first_line, read_lines
from harken.text.normaliser import TextNormaliser

logger = logging.getLogger(__name__)

TEXT_SUFFIXES = (".txt", ".text", ".md", "", *SUBTITLE_SUFFIXES)
CORPUS_ENDINGS = (".trans.txt", ".transcription", ".tar", "wav.scp")
REPORT_CHARACTERS = 1 << 18
GZIP_RATIO = 3


def read_sentences(
    paths: Sequence[Path],
    normaliser: TextNormaliser,
    wanted: Sequence[Split] = ("train",),
    encoding: str = DEFAULT_ENCODING,
    on_progress: OnProgress = quietly,
) -> Iterator[str]:
    """Normalised, and none empty. A corpus gives the first of the `wanted` splits that it has."""
    sources = {each.resolve(): each for path in paths for each in _sources(path, wanted)}.values()
    sizes = [s.stat().st_size * (GZIP_RATIO if s.suffix == ".gz" else 1) + 1 for s in sources]
    total, done, found = sum(sizes), 0, False
    for source, size in zip(sources, sizes, strict=True):
        read = reported = 0
        for sentence in _read(source, wanted, encoding):
            if read >= reported:
                on_progress((done + min(read, size)) / total, f"reading {source.name}")
                reported += REPORT_CHARACTERS
            read += len(sentence)
            if line := normaliser(sentence):
                found = True
                yield line
        done += size
    if not found:
        raise HarkenError(f"{paths[0]}: it has no words")


def _sources(path: Path, wanted: Sequence[Split]) -> list[Path]:
    """Files, and folders that are corpora."""
    if not path.is_dir():
        if kind_of(path):
            raise HarkenError(f"{path}: it is a language model already, not text")
        # On their own, these would give their keys as words.
        keyed = path.name == "text" and (path.parent / "wav.scp").exists()
        return [path.parent if keyed or path.name.lower().endswith(".trans.txt") else path]
    files = [file for _, files in walk(path) for file in files if file.is_file()]
    files = [file for file in files if not PAPERWORK.match(file.name)]
    texts = [file for file in files if suffix_of(file) in TEXT_SUFFIXES]
    lists = candidates(path)
    if any(is_audio(f) or f.name.lower().endswith(CORPUS_ENDINGS) for f in files) or (
        lists and (not texts or any(split_within(file.name) for file in lists))
    ):
        return [path]
    if not texts:
        raise HarkenError(f"{path}: it has no .txt, .md, .srt or .vtt files, and is no corpus")
    if others := sorted(set(files) - set(texts)):
        logger.warning(
            "%s: %d files are not read as text, such as %s", path, len(others), others[0]
        )
    return _of_split(texts, path, wanted)


def _of_split(texts: list[Path], folder: Path, wanted: Sequence[Split]) -> list[Path]:
    """Beside `train.txt` or `train/`, the dev and test texts are held out, as in a corpus."""
    splits: dict[Split, list[Path]] = {}
    for file in texts:
        names = ".".join(file.relative_to(folder).parts).split(".")
        splits.setdefault(next(filter(None, map(split_named, names)), "all"), []).append(file)
    if "train" not in splits:
        return texts
    splits["train"] += splits.pop("all", [])
    chosen = next((splits[split] for split in wanted if split in splits), texts)
    warn_of_unread(folder, sorted(set(texts) - set(chosen))[:NAMES_SHOWN])
    return chosen


def _read(source: Path, wanted: Sequence[Split], encoding: str) -> Iterable[str]:
    if suffix_of(source) in SUBTITLE_SUFFIXES:
        return (cue.text for cue in read_subtitles(source, encoding))
    if _is_corpus(source, encoding):
        return (u.txt for u in choose_split(read_corpus(source, encoding), source, *wanted))
    if is_arpa(source, encoding):
        raise HarkenError(f"{source}: it is an ARPA model, not text; give it alone to convert it")
    return sentences(read_lines(source, encoding))


def _is_corpus(source: Path, encoding: str) -> bool:
    if source.is_dir() or is_audio(source) or source.name.lower().endswith(CORPUS_ENDINGS):
        return True
    if suffix_of(source) in (*SUFFIXES, *OTHER_TABLES):
        return True
    return first_line(source, encoding).startswith('{"')
