"""AISHELL-1: `transcript/aishell_transcript_v0.8.txt`, and `wav/SPLIT/SPEAKER/KEY.wav`."""

import re
from pathlib import Path

from harken.corpora.folders import by_name, folded, is_audio, listing, walk
from harken.corpora.keyed import read_keyed
from harken.corpora.naming import joined, split_named
from harken.corpora.splits import Split, Splits
from harken.corpora.unpaired import without_audio, without_transcript
from harken.errors import HarkenError
from harken.manifest import Utterance

# The transcripts are cut into words, which written Chinese is not.
WORD_GAP = re.compile(r"(?<=[^\x00-\x7f]) (?=[^\x00-\x7f])")


def read_aishell(path: Path, encoding: str) -> Splits:
    names = by_name(path)
    if not {"transcript", "wav"} <= names.keys():
        return {}
    transcripts = [f for f in listing(names["transcript"]) if "aishell_trans" in f.name.lower()]
    if not transcripts:
        return {}
    audio = {
        folded(file.stem): (split_named(folder.parent.name), file)
        for folder, files in walk(names["wav"])
        for file in filter(is_audio, files)
    }
    if not audio:
        raise HarkenError(f"{names['wav']}: it has no audio; unpack each speaker's .tar.gz there")
    untranscribed = dict(audio)
    parts: list[tuple[Split | None, list[Utterance]]] = []
    for _, key, words in read_keyed(transcripts[0], encoding):
        text = WORD_GAP.sub("", " ".join(words.split()))
        untranscribed.pop(folded(key), None)
        if folded(key) in audio:
            split, wav = audio[folded(key)]
            parts.append((split, [Utterance(key, wav, text, speaker=wav.parent.name)]))
        else:
            parts.append((None, [without_audio(key, names["wav"] / f"{key}.wav", text)]))
    for split, wav in untranscribed.values():
        parts.append((split, [without_transcript(Utterance(wav.stem, wav, ""))]))
    return joined(parts)
