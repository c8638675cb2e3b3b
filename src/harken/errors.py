"""The exception for everything that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class HarkenError(Exception):
    """A mistake in input or settings. Its message is one line: the file, then the cause."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, which has been saved."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def needs_extra(extra: str, job: str) -> Iterator[None]:
    """Around imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HarkenError(
            f'{job} needs {error.name}; in Harken\'s checkout, run: pip install ".[{extra}]"'
        ) from None
