"""The model's alphabet: characters, words or BPE pieces, learnt from the training text."""

import io
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import Base64Bytes, Field
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from harken.errors import HarkenError
from harken.settings import Settings
from harken.storage import read_json
from harken.text.byte_units import encode_bytes, spell_bytes
from harken.text.normaliser import VERBATIM, TextNormaliser
from harken.text.scripts import WORD, is_unspaced, respace

BLANK, UNKNOWN, BOUNDARY = range(3)
"""Fixed ids. BOUNDARY both starts and ends a sentence in the attention decoders."""
SPECIAL_SYMBOLS: tuple[str, ...] = ("<blank>", "<unk>", "<sos/eos>")
WORD_START = "\u2581"
UNITS_FILE = "units.json"

Kind = Literal["char", "word", "bpe"]


class UnitsConfig(Settings):
    kind: Kind = "bpe"
    size: int = Field(500, gt=len(SPECIAL_SYMBOLS))
    """The most BPE pieces to learn. Chinese and Japanese characters are units besides these."""


class Units(Settings):
    kind: Kind | Literal["bytes"]
    symbols: tuple[str, ...]
    bpe_model: Base64Bytes = b""
    """It splits words into pieces, which are looked up among the symbols."""
    normaliser: TextNormaliser = VERBATIM

    @classmethod
    def learn(
        cls, texts: Iterable[str], config: UnitsConfig, normaliser: TextNormaliser = VERBATIM
    ) -> Units:
        lines = [normaliser(text) for text in texts]
        model, symbols = b"", SPECIAL_SYMBOLS
        if config.kind == "char":
            whole = {symbol for line in lines for symbol in line.replace(" ", WORD_START)}
        else:
            words = {word for line in lines for word in _words(line, normaliser)}
            whole = {word for word in words if _is_character(word, normaliser)}
            if config.kind == "word":
                whole |= {WORD_START + word for word in words - whole}
            elif words - whole:
                rest = [" ".join(w for w in _words(s, normaliser) if w not in whole) for s in lines]
                model = _train_bpe(rest, config.size)
                pieces = SentencePieceProcessor(model_proto=model)
                symbols = tuple(pieces.id_to_piece(list(range(len(pieces)))))
        return cls.model_construct(
            kind=config.kind,
            symbols=(*symbols, *sorted(whole)),
            bpe_model=model,
            normaliser=normaliser,
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.parse(read_json(folder / UNITS_FILE), folder / UNITS_FILE)

    def save(self, folder: Path) -> None:
        (folder / UNITS_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, text: str) -> list[int]:
        """The text is normalised first."""
        line = self.normaliser(text)
        if self.kind == "bytes":
            return encode_bytes(f" {line}", self._ids)
        return [self._ids.get(symbol, UNKNOWN) for symbol in self._split(line)]

    def encode_word(self, word: str) -> list[int]:
        """One word that is already normalised, with no unit for a space before it."""
        return [self._ids.get(symbol, UNKNOWN) for symbol in self._split_word(word)]

    def extended(self, texts: Iterable[str]) -> Units:
        """With the symbols that it lacks for spelling these texts added at the end."""
        needed = {symbol for text in texts for symbol in self._split(self.normaliser(text))}
        symbols = (*self.symbols, *sorted(needed - set(self.symbols)))
        return Units.model_construct(
            kind=self.kind, symbols=symbols, bpe_model=self.bpe_model, normaliser=self.normaliser
        )

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.spellings(ids))
        return " ".join(text.split()) if self.normaliser.verbatim else respace(text)

    def spellings(self, ids: Iterable[int]) -> list[str]:
        """What each unit adds to the text."""
        spelt = list(map(self._spelt.__getitem__, ids))
        return spell_bytes(spelt) if self.kind == "bytes" else spelt

    def spelling(self, unit: int) -> str:
        """The unit's text, after a space if it starts a word."""
        return "" if unit < len(SPECIAL_SYMBOLS) else self.symbols[unit].replace(WORD_START, " ")

    @cached_property
    def _spelt(self) -> list[str]:
        return list(map(self.spelling, range(len(self))))

    @property
    def space(self) -> int | None:
        """The unit that is only a space. Without one, every word's first unit carries its own."""
        return self._ids.get(WORD_START)

    def _split(self, line: str) -> Iterable[str]:
        if self.kind == "char":
            return line.replace(" ", WORD_START)
        if self.bpe_model and (line.isascii() or self.normaliser.verbatim):
            return list(self._pieces.encode(line, out_type=str))
        return [part for word in _words(line, self.normaliser) for part in self._split_word(word)]

    def _split_word(self, word: str) -> Iterable[str]:
        if self.kind == "char" or _is_character(word, self.normaliser):
            return word
        return self._pieces.encode(word, out_type=str) if self.bpe_model else [WORD_START + word]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    @cached_property
    def _pieces(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(model_proto=self.bpe_model)


def _words(line: str, normaliser: TextNormaliser) -> list[str]:
    return line.split() if normaliser.verbatim or line.isascii() else WORD.findall(line)


def _is_character(word: str, normaliser: TextNormaliser) -> bool:
    """Such a unit has no space of its own: `respace` puts one where the script changes."""
    return not normaliser.verbatim and is_unspaced(word)


def _train_bpe(texts: Sequence[str], size: int) -> bytes:
    needed = len({WORD_START, *"".join(texts)} - {" "}) + len(SPECIAL_SYMBOLS)
    if size < needed:
        raise HarkenError(
            f"units.size={size} is too small for the characters of this text; "
            f"set it to at least {needed}, or set units.kind=char"
        )
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        pad_id=BLANK,
        pad_piece=SPECIAL_SYMBOLS[BLANK],
        unk_id=UNKNOWN,
        eos_id=BOUNDARY,
        eos_piece=SPECIAL_SYMBOLS[BOUNDARY],
        bos_id=-1,
        minloglevel=2,
    )
    return model.getvalue()
