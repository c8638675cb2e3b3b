"""LibriSpeech: `SUBSET/SPEAKER/CHAPTER/`, each with FLAC files and one `.trans.txt`."""

from collections.abc import Iterator
from pathlib import Path

from harken.corpora.folders import audio_by_stem, folded, walk
from harken.corpora.keyed import read_keyed
from harken.corpora.naming import joined, split_named
from harken.corpora.splits import Splits
from harken.corpora.unpaired import without_audio, without_transcript
from harken.manifest import Utterance


def read_librispeech(path: Path, encoding: str) -> Splits:
    """`path` is the corpus, or any folder in it."""
    chapters = []
    for folder, files in walk(path):
        if transcripts := [file for file in files if file.name.lower().endswith(".trans.txt")]:
            subset = split_named(folder.absolute().parent.parent.name.split("-")[0])
            chapters.append((subset, _read_chapter(transcripts, audio_by_stem(files), encoding)))
    return joined(chapters)


def _read_chapter(
    transcripts: list[Path], audio: dict[str, Path], encoding: str
) -> Iterator[Utterance]:
    untranscribed = dict(audio)
    for transcript in transcripts:
        for _, key, text in read_keyed(transcript, encoding):
            untranscribed.pop(folded(key), None)
            if wav := audio.get(folded(key)):
                yield Utterance(key, wav, " ".join(text.split()), speaker=key.split("-")[0])
            else:
                yield without_audio(key, transcript.parent / f"{key}.flac", text)
    for wav in sorted(untranscribed.values()):
        yield without_transcript(Utterance(wav.stem, wav, ""))
