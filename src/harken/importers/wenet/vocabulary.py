"""WeNet's table of units, in Harken's order, with a normaliser that writes text as it does."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from sentencepiece import SentencePieceProcessor

from harken.errors import HarkenError
from harken.importers.wenet.options import Options
from harken.storage import exists, read_lines
from harken.text.characters import Case
from harken.text.language import OTHER
from harken.text.normaliser import TextNormaliser
from harken.text.scripts import HAN, KANA, is_unspaced
from harken.text.units import BLANK, SPECIAL_SYMBOLS, UNKNOWN, WORD_START, Kind, Units

TABLE_NAMES = ("units.txt", "words.txt", "lang_char.txt")
# Such as [NOISE], which are neither words nor spelling.
MARK = re.compile(r"<.+>|\[.+\]|\{.+\}")
# A table may have a few strays of another script or letter case.
STRAY_SHARE = 0.05
BASIC_KANA = 46


def read_units(folder: Path, options: Options, language: str | None) -> tuple[Units, list[int]]:
    """The units, and WeNet's id for each."""
    conf = options.tokenizer_conf
    if not (path := _find(folder, conf.symbol_table_path, *TABLE_NAMES)):
        raise HarkenError(f"{folder}: there is no units.txt in it; copy the table of units there")
    table = _read_table(path)
    if options.output_dim not in (None, len(table)):
        raise HarkenError(f"{path}: it has {len(table)} units, not output_dim={options.output_dim}")
    special = conf.special_tokens or {}
    start, end = (special.get(name, len(table) - 1) for name in ("<sos>", "<eos>"))
    if start != end:
        raise HarkenError(f"{path}: different special_tokens <sos> and <eos> are not supported")
    for unit, name in zip((BLANK, UNKNOWN, end), SPECIAL_SYMBOLS, strict=True):
        if not 0 <= unit < len(table) or table[unit].lower() != name:
            raise HarkenError(f"{path}: unit {unit} must be {name}")
    rows = [unit for unit in range(len(table)) if unit not in (BLANK, UNKNOWN, end)]
    symbols = [table[row] for row in rows]
    spelling = [symbol for symbol in symbols if not MARK.fullmatch(symbol)]
    kind = _kind(options, spelling)
    if kind == "word":
        symbols = [s if len(s) == 1 and is_unspaced(s) else WORD_START + s for s in symbols]
    units = Units.model_construct(
        kind=kind,
        symbols=(*SPECIAL_SYMBOLS, *symbols),
        bpe_model=_read_pieces(folder, conf.bpe_path, symbols) if kind == "bpe" else b"",
        normaliser=TextNormaliser.parse(
            {"language": language or _language(spelling), "case": _case(spelling)}, "--language"
        ),
    )
    return units, [BLANK, UNKNOWN, end, *rows]


def _find(folder: Path, *paths: str | None) -> Path | None:
    """The paths are the trainer's, so only their last parts count."""
    named = (folder / PureWindowsPath(path).name for path in paths if path)
    return next((path for path in named if exists(path) and path.is_file()), None)


def _read_table(path: Path) -> list[str]:
    table: dict[int, str] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if entry := re.fullmatch(r"\s*(\S+)\s+([0-9]{1,9})\s*", line):
            if table.setdefault(int(entry[2]), entry[1]) != entry[1]:
                raise HarkenError(f"{path}, line {number}: id {entry[2]} is taken")
        elif line.strip():
            raise HarkenError(f"{path}, line {number}: a line is a unit, a space and its id")
    if missing := [unit for unit in range(len(table)) if unit not in table]:
        raise HarkenError(f"{path}: no unit has id {missing[0]}")
    return [table[unit] for unit in range(len(table))]


def _kind(options: Options, symbols: Sequence[str]) -> Kind:
    if options.tokenizer == "char":
        return "word" if options.tokenizer_conf.split_with_space else "char"
    long = [symbol for symbol in symbols if len(symbol) > 1]
    if options.tokenizer == "bpe" or any(symbol.startswith(WORD_START) for symbol in long):
        return "bpe"
    return "word" if len(long) > STRAY_SHARE * len(symbols) else "char"


def _read_pieces(folder: Path, named: str | None, symbols: Sequence[str]) -> bytes:
    found = list(filter(Path.is_file, folder.glob("*model")))
    if not (path := _find(folder, named) or (found[0] if len(found) == 1 else None)):
        raise HarkenError(
            f"{folder}: the units are subwords, so it must hold one SentencePiece file, *.model"
        )
    model = path.read_bytes()
    try:
        pieces = SentencePieceProcessor()
        pieces.load_from_serialized_proto(model)
    except RuntimeError:
        raise HarkenError(f"{path}: not a SentencePiece model") from None
    long = [symbol for symbol in symbols if len(symbol) > 1 and not MARK.fullmatch(symbol)]
    if pieces.piece_to_id(long).count(pieces.unk_id()) > STRAY_SHARE * len(long):
        raise HarkenError(f"{path}: its pieces are not this model's units")
    return model


def _case(symbols: Sequence[str]) -> Case:
    upper, lower = (sum(map(test, "".join(symbols))) for test in (str.isupper, str.islower))
    if min(upper, lower) > STRAY_SHARE * max(upper, lower):
        return "keep"
    return "upper" if upper > lower else "lower"


def _language(symbols: Sequence[str]) -> str:
    letters = "".join(sorted({letter for letter in "".join(symbols) if letter.isalpha()}))
    han, kana = ("".join(re.findall(f"[{script}]", letters)) for script in (HAN, KANA))
    if len(kana) >= BASIC_KANA:
        return "ja"
    if len(han) > STRAY_SHARE * len(symbols):
        # The normaliser for Chinese writes simplified characters, which Cantonese units lack.
        lost = set(TextNormaliser(language="zh")(han)) - set(han)
        return "zh" if len(lost) <= STRAY_SHARE * len(han) else OTHER
    return "en" if letters.isascii() else OTHER
