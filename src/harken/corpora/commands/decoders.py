"""`flac -c -d -s INPUT` and `sph2pipe -f wav -p -c 1 INPUT`."""

import re

from harken.corpora.commands.source import Source, UnsupportedError, opened, options, seconds

FLAC_FLAGS = (
    *("-c", "-d", "-s", "-f", "-F", "--stdout", "--decode", "--silent", "--totally-silent"),
    *("--force", "--decode-through-errors"),
)


def read_flac(arguments: list[str], piped: Source | None) -> Source:
    words = (word for word in arguments if not re.fullmatch(r"-[cdsfF]+", word))
    source, given = _only_input(list(options(words, FLAC_FLAGS, ("--skip", "--until"))), piped)
    times = {}
    for name, value in given.items():
        if ":" not in value:
            raise UnsupportedError(f"'{name}' with a count of samples")
        times[name] = seconds(value.removeprefix("+"), name)
    start, end = times.get("--skip"), times.get("--until")
    if end is not None and given["--until"].startswith("+"):
        end += start or 0
    return source.cut(start, end)


def read_sph2pipe(arguments: list[str], piped: Source | None) -> Source:
    found = list(options(iter(arguments), ("-p", "-u", "-a"), ("-f", "-c", "-t")))
    source, given = _only_input(found, piped)
    if "-c" in given:
        if given["-c"] not in ("1", "2"):
            raise UnsupportedError(f"option '-c {given['-c']}'")
        source = source.side(int(given["-c"]) - 1)
    start, _, end = given.get("-t", "").partition(":")
    return source.cut(*(seconds(time, "-t") if time else None for time in (start, end)))


def _only_input(
    found: list[tuple[str, str]], piped: Source | None
) -> tuple[Source, dict[str, str]]:
    files = [value for name, value in found if not name]
    if len(files) != 1:
        raise UnsupportedError(f"use with {len(files)} files")
    return opened(files[0], piped), {name: value for name, value in found if name}
