"""Units that are runs of UTF-8 bytes, as Whisper's are. Each symbol holds its bytes as Latin-1."""

import codecs
import re
from collections.abc import Iterable, Mapping

# GPT-2 merges only within a contraction, or a run of letters, of digits or of other marks.
RUN = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[^\W\d_]+| ?\d+| ?(?:[^\s\w]|_)+|\s+")


def spell_bytes(symbols: Iterable[str]) -> list[str]:
    """A character that takes several units belongs to the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    return [decoder.decode(symbol.encode("latin-1")) for symbol in symbols]


def encode_bytes(text: str, ids: Mapping[str, int]) -> list[int]:
    """Byte-pair encoding, in which a lower id is an earlier merge."""
    units = []
    for run in RUN.findall(text):
        parts = list(run.encode().decode("latin-1"))
        while merges := [
            (ids[pair], n)
            for n in range(len(parts) - 1)
            if (pair := parts[n] + parts[n + 1]) in ids
        ]:
            _, place = min(merges)
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        units += [ids[part] for part in parts]
    return units
