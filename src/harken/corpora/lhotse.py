"""Lhotse's manifests: cuts, or supervisions with their recordings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harken.corpora.commands import Source, check_rate, read_command
from harken.corpora.lost_audio import locate_in_recipe
from harken.corpora.unpaired import without_audio, without_transcript
from harken.errors import HarkenError
from harken.manifest import FIELDS, Utterance, as_number, as_text, convert_records
from harken.storage import Record

PAIR = ("recordings", "supervisions")


def read_cuts(path: Path, encoding: str) -> list[Utterance]:
    # Cutting into windows repeats a supervision in each window that it touches.
    seen: set[tuple[object, ...]] = set()

    def convert(cut: Record) -> Iterator[Utterance]:
        with _fields_of("cut"):
            if cut["type"] not in ("MonoCut", "MultiCut", "Cut"):
                raise HarkenError(f"a {cut['type']} is not supported; give the cuts before mixing")
            if "recording" not in cut:
                raise HarkenError("the cut has features, but no recording")
            if not cut["supervisions"]:
                yield without_transcript(_utterance(path.parent, cut["recording"], cut))
            for supervision in cut["supervisions"]:
                times = {"start": round(cut["start"] + supervision["start"], 6)}
                whole = {"channel": cut["channel"]} | supervision | times
                u = _utterance(path.parent, cut["recording"], whole)
                if (identity := (u.key, u.wav, u.start, u.end)) not in seen:
                    seen.add(identity)
                    yield u

    return convert_records(path, encoding, convert)


def read_supervisions(path: Path, encoding: str) -> list[Utterance]:
    """`path` is either file of the pair."""
    recordings_file, supervisions_file = (partner(path, kind) for kind in PAIR)
    if recordings_file == supervisions_file or not (
        recordings_file.exists() and supervisions_file.exists()
    ):
        raise HarkenError(
            f"{path}: Lhotse's recordings and supervisions must lie side by side, "
            "in files whose names differ only in those words"
        )

    def check(recording: Record) -> list[tuple[str, tuple[Record, Utterance]]]:
        with _fields_of("recording"):
            everything = recording | {"start": 0, "channel": recording["sources"][0]["channels"]}
            whole = _utterance(path.parent, recording, everything)
            return [(whole.key, (recording, whole))]

    def convert(supervision: Record) -> list[Utterance]:
        with _fields_of("supervision"):
            name = str(supervision["recording_id"])
            unused.pop(name, None)
            if name in recordings:
                return [_utterance(path.parent, recordings[name][0], supervision)]
            text = as_text(supervision.get("text") or "", "text")
            return [without_audio(str(supervision["id"]), path.parent / f"{name}.wav", text)]

    recordings = dict(convert_records(recordings_file, encoding, check))
    unused = dict(recordings)
    utterances = convert_records(supervisions_file, encoding, convert)
    return utterances + [without_transcript(whole) for _, whole in unused.values()]


def partner(path: Path, kind: str) -> Path:
    """The file of the pair that holds `kind`."""
    return path.with_name(path.name.replace(PAIR[kind == PAIR[0]], kind))


def _utterance(folder: Path, recording: Record, supervision: Record) -> Utterance:
    for transform in recording.get("transforms") or []:
        if transform["name"] != "Resample":
            raise HarkenError(f"the transform '{transform['name']}' is not supported; leave it out")
    source = _source(recording, supervision.get("channel", 0))
    start, length = (as_number(supervision[name], name) or 0.0 for name in ("start", "duration"))
    if start or length < recording["duration"]:
        source = source.cut(start, start + length)
    check_rate(source, wav := locate_in_recipe(folder, source.name))
    free = {name: supervision.get(name) for name in ("language", "gender")}
    free |= supervision.get("custom") or {}
    return Utterance(
        key=as_text(supervision["id"], "id"),
        wav=wav,
        txt=as_text(supervision.get("text") or "", "text"),
        start=source.start,
        end=source.end,
        channel=source.channel,
        speaker=as_text(supervision.get("speaker") or "", "speaker") or None,
        extra={name: value for name, value in free.items() if value and name not in FIELDS},
    )


def _source(recording: Record, channel: int | list[int]) -> Source:
    """Several channels are mixed if they are all of one file; otherwise the first is taken."""
    wanted = channel if isinstance(channel, list) else [channel]
    entry = next((each for each in recording["sources"] if wanted[0] in each["channels"]), None)
    if entry is None:
        raise HarkenError(f"the recording '{recording['id']}' has no channel {wanted[0]}")
    if entry["type"] not in ("file", "command"):
        raise HarkenError(
            f"a source of type '{entry['type']}' is not read; it must be a local file"
        )
    name = as_text(entry["source"], "source")
    source = read_command(name) if entry["type"] == "command" else Source(name)
    if set(entry["channels"]) <= set(wanted):
        return source
    return source.side(entry["channels"].index(wanted[0]))


@contextmanager
def _fields_of(kind: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise HarkenError(f"{error} is missing from this Lhotse {kind}") from None
    except TypeError, IndexError, AttributeError, ValueError, OverflowError:
        raise HarkenError(f"a field of this Lhotse {kind} has the wrong type") from None
