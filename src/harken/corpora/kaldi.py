"""Kaldi's data folders: `wav.scp` and `text`, with `segments` and `utt2spk` if they are there."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from harken.corpora.commands import Source, check_rate, read_command
from harken.corpora.folders import by_name
from harken.corpora.keyed import read_keyed
from harken.corpora.lost_audio import locate_in_recipe
from harken.corpora.sides import channel_count, parse_channel
from harken.corpora.splits import Splits
from harken.corpora.times import parse_time
from harken.corpora.unpaired import without_audio, without_transcript
from harken.errors import HarkenError
from harken.manifest import Utterance

ARCHIVE_OFFSET = re.compile(r"\.ark:\d+$")
SPEAKER_FIELDS = ("gender", "age")


def read_kaldi(path: Path, encoding: str) -> Splits:
    """`path` is the folder, or its `wav.scp`."""
    folder = path.parent if path.name.lower() == "wav.scp" else path
    files = by_name(folder)
    if "wav.scp" not in files:
        return {}
    if "text" not in files:
        if "data.list" in files:
            return {}
        raise HarkenError(f"{folder}: it has a wav.scp, but no file named text")
    return {"all": list(_DataFolder(folder, files, encoding).utterances())}


class _DataFolder:
    def __init__(self, folder: Path, files: dict[str, Path], encoding: str) -> None:
        self._folder, self._files, self._encoding = folder, files, encoding
        self._locate = cache(partial(locate_in_recipe, folder))

    def utterances(self) -> Iterator[Utterance]:
        audio, speakers = self._audio(), dict(self._read("utt2spk", str))
        traits = {field: dict(self._read(f"spk2{field}", str)) for field in SPEAKER_FIELDS}
        unused = {key: iter(sources) for key, sources in audio.items()}
        for key, text in self._read("text", str):
            if key not in audio:
                yield without_audio(key, self._folder / f"{key}.wav", text)
                continue
            # A repeated key is for the audit to report, so each text keeps its own audio.
            utterance = self._utterance(key, next(unused[key], audio[key][-1]), text)
            # Kaldi's way to say that speakers are unknown is to make each utterance its own.
            if (speaker := speakers.get(key, key)) != key:
                utterance.speaker = speaker or None
                utterance.extra = {
                    name: of[speaker] for name, of in traits.items() if speaker in of
                }
            yield utterance
        for key, sources in unused.items():
            yield from (without_transcript(self._utterance(key, each, "")) for each in sources)

    def _utterance(self, key: str, source: Source, text: str) -> Utterance:
        wav = self._locate(source.name)
        return Utterance(key, wav, text, source.start, source.end, source.channel)

    def _audio(self) -> dict[str, list[Source]]:
        sides = dict(self._read("reco2file_and_channel", _side))
        recordings: dict[str, list[Source]] = {}
        for key, source in self._read("wav.scp", self._source):
            # The side is that of the original call, which may have been split into files since.
            side = None if source.mono else sides.get(key)
            if side is not None and (channel_count(self._locate(source.name)) or 1) > 1:
                source = source.side(side)
            recordings.setdefault(key, []).append(source)
        if "segments" not in self._files:
            return recordings
        segments: dict[str, list[Source]] = {}
        unused = dict(recordings)
        for key, (recording, source) in self._read("segments", partial(_segment, recordings)):
            unused.pop(recording, None)
            segments.setdefault(key, []).append(source)
        return unused | segments

    def _source(self, value: str) -> Source:
        if ARCHIVE_OFFSET.search(value):
            raise HarkenError("audio inside an .ark file is not read; list the original files")
        source = read_command(value) if value.endswith("|") else Source(value.strip('"'))
        check_rate(source, self._locate(source.name))
        return source

    def _read[T](self, name: str, parse: Callable[[str], T]) -> Iterator[tuple[str, T]]:
        if name in self._files:
            for number, key, value in read_keyed(self._files[name], self._encoding):
                try:
                    yield key, parse(value)
                except HarkenError as error:
                    raise HarkenError(f"{self._files[name]}, line {number}: {error}") from None


def _side(value: str) -> int | None:
    name = "".join(value.split()[-1:])
    # Its digits count from 1, as in NIST's scoring files.
    return parse_channel({"1": "A", "2": "B"}.get(name, name), strict=True)


def _segment(recordings: dict[str, list[Source]], value: str) -> tuple[str, Source]:
    if len(cells := value.split()) not in (3, 4):
        raise HarkenError("it should hold a key, a recording, a start and an end")
    recording, start, end, *channel = cells
    source, *others = recordings.get(recording) or [Source(f"{recording}.wav")]
    if any(other != source for other in others):
        raise HarkenError(f"wav.scp gives the recording '{recording}' twice, with different audio")
    if channel and (side := parse_channel(channel[0], strict=True)) is not None:
        source = source.side(side)
    to_the_end = re.fullmatch(r"-1(?:\.0*)?", end)
    return recording, source.cut(parse_time(start), None if to_the_end else parse_time(end))
