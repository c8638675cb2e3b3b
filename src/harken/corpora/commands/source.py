"""What a command comes to: a part of a file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from harken.corpora.times import parse_time
from harken.errors import HarkenError

PIPES = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")


class UnsupportedError(Exception):
    """Its message names the option or effect."""


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    mono: bool = False
    """A channel has been chosen, or all have been mixed."""
    rate: str | None = None
    """What the command takes the file's rate to be. Another than the header's changes the speed."""

    def cut(self, start: float | None, end: float | None) -> Source:
        """Times count from this source's own start."""
        origin = self.start or 0.0
        ends = [
            time for time in (self.end, None if end is None else origin + end) if time is not None
        ]
        first = self.start if start is None else round(origin + start, 6)
        last = max(round(min(ends), 6), first or 0.0) if ends else None
        return replace(self, start=first, end=last)

    def side(self, channel: int) -> Source:
        if self.mono and channel:
            raise HarkenError("it takes a second channel from audio that has only one left")
        return self if self.mono else replace(self, channel=channel, mono=True)

    def mixed(self) -> Source:
        return replace(self, mono=True)


def opened(name: str, piped: Source | None) -> Source:
    """The input of a program, which is a file or what the one before it wrote."""
    if (name in PIPES) != (piped is not None):
        raise UnsupportedError(f"input '{name}' at this place in a pipeline")
    return piped or Source(name)


def require_pipe(output: str) -> None:
    if output not in PIPES:
        raise UnsupportedError(f"output to '{output}'")


def options(
    words: Iterator[str], flags: Collection[str], with_value: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each option with its value, and each other word under the name "", in their order."""
    for word in words:
        name, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if word == "-" or not word.startswith("-"):
            yield "", word
        elif name in with_value:
            yield name, value if equals else next(words, "")
        elif not word.startswith("--") and word[:2] in with_value and word[2:].isdecimal():
            yield word[:2], word[2:]
        elif name not in flags:
            raise UnsupportedError(f"option '{name}'")


def seconds(text: str, option: str) -> float:
    """Counts of samples, and times from the end, would need the file."""
    try:
        if text.replace(":", "").replace(".", "").isdecimal():
            return parse_time(text)
    except HarkenError:
        pass
    raise UnsupportedError(f"'{option}' with the time '{text}'")
