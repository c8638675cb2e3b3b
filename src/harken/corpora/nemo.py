"""NeMo's manifests: JSON Lines with `audio_filepath`, `text`, `duration` and `offset`."""

from pathlib import Path

from harken.errors import HarkenError
from harken.manifest import Utterance, as_number, as_text, convert_records, from_fields, locator
from harken.storage import Record


def read_nemo(path: Path, encoding: str) -> list[Utterance]:
    locate = locator(path.parent)

    def convert(record: Record) -> list[Utterance]:
        values = {name.strip().lower(): value for name, value in record.items()}
        if "shard_id" in values:
            raise HarkenError(
                "its audio is in tar files; give the manifest that they were made from"
            )
        wav, text = (as_text(values.pop(name, None), name) for name in ("audio_filepath", "text"))
        start = as_number(values.pop("start", values.pop("offset", None)), "offset")
        duration = as_number(values.pop("duration", None), "duration")
        end = round((start or 0) + duration, 6) if duration else None
        own = {"key": "", "speaker": values.pop("speaker_id", None), "start": start, "end": end}
        return [from_fields(own | values | {"wav": wav, "txt": text}, locate)]

    utterances = convert_records(path, encoding, convert)
    # In a file that has no offsets, the duration only describes it, and is often rounded down.
    in_parts = {utterance.wav for utterance in utterances if utterance.start is not None}
    for utterance in utterances:
        if not in_parts or utterance.wav not in in_parts:
            utterance.end = None
    return utterances
