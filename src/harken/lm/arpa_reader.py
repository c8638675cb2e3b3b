"""Reads the ARPA files of KenLM, SRILM and their like."""

import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from harken.errors import HarkenError
from harken.lm.container import first_bytes
from harken.lm.levels import MAX_NGRAMS, MAX_ORDER, BackoffModel
from harken.lm.listing import Listed, joined, linked, with_markers
from harken.progress import OnProgress, quietly
from harken.storage import DEFAULT_ENCODING, read_lines
from harken.text.normaliser import VERBATIM, TextNormaliser

KENLM_BINARY = b"mmap lm "
COMMENT_LINES = 1000
BATCH_LINES = 20_000
LINE_END = b"\xff"  # No UTF-8 has it.
# Python takes a vertical tab and a form feed for spaces, but KenLM lets a word hold them.
SWAP_FEEDS = bytes.maketrans(b"\v\f\xfd\xfe", b"\xfd\xfe\v\f")
ROUNDING = 1e-4
LARGEST_WEIGHT = 2 * 99  # Twice what stands for the logarithm of 0.


def read_arpa(
    path: Path,
    normaliser: TextNormaliser = VERBATIM,
    on_progress: OnProgress = quietly,
    encoding: str = DEFAULT_ENCODING,
) -> BackoffModel:
    """The words take the normaliser's letter case."""
    if first_bytes(path).startswith(KENLM_BINARY):
        raise HarkenError(f"{path}: KenLM's binary format is not read; give the ARPA file")
    reader = _Reader(path, encoding)
    counts, sections, done = reader.header(), [], 0
    for order, count in enumerate(counts, start=1):
        parts = [Listed(np.empty((0, order), np.int32), *np.empty((2, 0), np.float32))]
        for part in reader.section(order, count):
            parts.append(part)
            done += len(part.rows)
            on_progress(0.8 * done / sum(counts), f"reading {order}-grams")
        sections.append(joined(parts))
    reader.finish()
    words = with_markers(list(map(_word, reader.ids)), sections, normaliser)
    try:
        return linked(words, sections)
    except HarkenError as error:
        raise HarkenError(f"{path}: {error}") from None


def is_arpa(path: Path, encoding: str = DEFAULT_ENCODING) -> bool:
    """Or KenLM's binary form of one. What is wrong with any other file is for its reader to say."""
    try:
        return first_bytes(path).startswith(KENLM_BINARY) or _Reader(path, encoding).find_start()
    except HarkenError:
        return False


class _Reader:
    def __init__(self, path: Path, encoding: str = DEFAULT_ENCODING) -> None:
        self._path, self._lines = path, read_lines(path, encoding)
        self._number, self._line, self._is_irstlm = 0, "", False
        self.ids: dict[bytes, int] = {}

    def find_start(self) -> bool:
        for line in islice(self._lines, COMMENT_LINES):
            self._number += 1
            if line.strip().lower() == "\\data\\":
                return True
            if line.strip() == "iARPA":
                self._is_irstlm = True  # It looks alike, but its numbers mean other things.
        return False

    def header(self) -> list[int]:
        if not self.find_start():
            raise HarkenError(
                f"{self._path}: not a language model: it has no \\data\\ line, as an ARPA file "
                "has; harken lm builds one from text"
            )
        if self._is_irstlm:
            raise HarkenError(
                f"{self._path}: it is in IRSTLM's iARPA format; "
                "make an ARPA file of it with compile-lm --text yes"
            )
        counts: list[int] = []
        self._advance()
        while match := re.fullmatch(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,20})", self._line):
            if int(match[1]) != len(counts) + 1:
                break
            counts.append(int(match[2]))
            self._advance()
        if not counts or not counts[0]:
            self._fail("expected the number of words, as in 'ngram 1=5000'")
        if len(counts) > MAX_ORDER or sum(counts) > MAX_NGRAMS:
            self._fail(f"the limits are order {MAX_ORDER} and {MAX_NGRAMS:,} n-grams")
        return counts

    def finish(self) -> None:
        self._expect("\\end\\")
        deque(self._lines, maxlen=0)  # A gzip file's checksum comes last.

    def _expect(self, title: str) -> None:
        if self._line != title:
            self._fail(f"expected {title}, going by the counts in the header")

    def section(self, order: int, count: int) -> Iterator[Listed]:
        if not count and self._line != f"\\{order}-grams:":
            return
        self._expect(f"\\{order}-grams:")
        while count:
            lines = list(islice(self._lines, min(count, BATCH_LINES)))
            if not lines or not lines[-1].endswith("\n"):
                self._cut_short()
            try:
                part = self._parse(lines, order)
            except ValueError, KeyError:
                self._blame(lines, order)
            self._number += len(lines)
            count -= len(part.rows)
            yield part
        self._advance()

    def _parse(self, lines: list[str], order: int) -> Listed:
        # As bytes, since a word may hold what Unicode calls a space.
        text = "".join(lines).encode().translate(SWAP_FEEDS).replace(b"\n", b" " + LINE_END + b" ")
        fields = np.array(text.split(), object)
        ends = np.flatnonzero(fields == LINE_END)
        widths = np.diff(ends, prepend=-1) - 1
        starts, widths = (ends - widths)[widths > 0], widths[widths > 0]
        has_backoff = widths == order + 2
        if not np.all(has_backoff | (widths == order + 1)):
            raise ValueError
        log_probs, backoffs = _weights(fields[starts]), np.zeros(len(starts), np.float32)
        backoffs[has_backoff] = _weights(fields[starts[has_backoff] + order + 1])
        if np.any(log_probs > ROUNDING):
            raise ValueError
        words = fields[starts[:, None] + np.arange(1, order + 1)].ravel().tolist()
        if order == 1:
            for word in words:
                self.ids.setdefault(word, len(self.ids))
        rows = np.fromiter(map(self.ids.__getitem__, words), np.int32, len(words))
        return Listed(rows.reshape(-1, order), log_probs, backoffs)

    def _blame(self, lines: list[str], order: int) -> NoReturn:
        for line in lines:
            self._number += 1
            try:
                self._parse([line], order)
            except KeyError as error:
                self._fail(f"{_word(error.args[0])[:40]!r} is not among the 1-grams")
            except ValueError:
                if line.lstrip().startswith("\\"):
                    self._fail(f"there are fewer {order}-grams than the header says")
                break
        self._fail(
            f"expected a log-probability of at most 0, a {order}-gram, "
            "and perhaps a back-off weight"
        )

    def _advance(self) -> None:
        """To the next line that is not empty."""
        for line in self._lines:
            self._number += 1
            if not line.isspace():
                self._line = line.strip().lower()
                return
        self._cut_short()

    def _cut_short(self) -> NoReturn:
        raise HarkenError(f"{self._path}: it is cut short, or its header counts too many n-grams")

    def _fail(self, cause: str) -> NoReturn:
        raise HarkenError(f"{self._path}, line {self._number}: {cause}")


def _word(field: bytes) -> str:
    return field.translate(SWAP_FEEDS).decode()


def _weights(fields: NDArray[Any]) -> NDArray[np.float32]:
    values = np.fromiter(map(float, fields.tolist()), np.float64, len(fields))
    if not np.all(values < LARGEST_WEIGHT):
        raise ValueError
    return (np.maximum(values, -LARGEST_WEIGHT) * math.log(10)).astype(np.float32)
