"""Commands that stand for audio, in `wav.scp` and in Lhotse's sources. They are read, never run.

Audio is decoded from the original file, so options for the output's rate and format are dropped.
"""

import re
import shlex
from itertools import groupby
from pathlib import Path

from harken.corpora.commands.decoders import read_flac, read_sph2pipe
from harken.corpora.commands.ffmpeg import read_ffmpeg
from harken.corpora.commands.source import Source, UnsupportedError
from harken.corpora.commands.sox import read_sox
from harken.corpora.sides import header_of
from harken.errors import HarkenError

__all__ = ["Source", "check_rate", "read_command"]

PROGRAMS = {"sox": read_sox, "flac": read_flac, "ffmpeg": read_ffmpeg, "sph2pipe": read_sph2pipe}
SILENCED = re.compile(r"\s2> ?/dev/null")
# What a shell would act on, once what is quoted has been taken out.
QUOTED = re.compile(r"""'[^']*'|"[^"$`]*"|\\.""")
QUOTING, BARE_WORD = re.compile(r"""['"\\]"""), re.compile(r"[^ \t|]+|\|")
SHELL_SYNTAX = re.compile(r"\$\(|&&|\|\||[$`;&<>]")


def read_command(command: str) -> Source:
    command = SILENCED.sub("", command).strip().removesuffix("|")
    if syntax := SHELL_SYNTAX.search(QUOTED.sub("", command)):
        raise _refusal(f"the shell's '{syntax[0]}'")
    source = None
    for is_bar, stage in groupby(_words(command), "|".__eq__):
        if not is_bar:
            program, *arguments = stage
            name = program.rpartition("/")[2].removesuffix(".exe")
            if name not in PROGRAMS:
                raise _refusal(f"the program '{name}'")
            try:
                source = PROGRAMS[name](arguments, source)
            except UnsupportedError as error:
                raise _refusal(f"{name}'s {error}") from None
    if source is None:
        raise HarkenError("the command is empty")
    return source


def check_rate(source: Source, wav: Path) -> None:
    info = header_of(wav) if source.rate else None
    if info and str(info.sample_rate) != source.rate:
        raise _refusal(f"sox's input option '-r {source.rate}' for audio at {info.sample_rate} Hz")


def _words(command: str) -> list[str]:
    if not QUOTING.search(command):  # shlex takes most of the time of reading a wav.scp.
        return BARE_WORD.findall(command)
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        raise HarkenError("a quotation mark in the command is not closed") from None


def _refusal(what: str) -> HarkenError:
    return HarkenError(
        f"{what} is not supported, and commands are never run; "
        "write the command's output to an audio file, and list that"
    )
