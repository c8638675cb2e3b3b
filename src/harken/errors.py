"""The exception for everything that a user can put right."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HarkenError(Exception):
    """A mistake in input or settings. Its message is one line: the file, then the cause."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, which has been saved."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """The end of a message, which is empty if nothing is like `given`."""
    from difflib import get_close_matches

    return "".join(
        f"; did you mean {name}?" for name in get_close_matches(given, list(known), 1, 0.75)
    )


@contextmanager
def needs_extra(extra: str, job: str) -> Iterator[None]:
    """Around imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HarkenError(
            f"{job} needs {error.name}; add Harken's [{extra}] extra with: {_installer(extra)}"
        ) from None


def _installer(extra: str) -> str:
    """It names the extra's packages, and so is right wherever Harken came from.

    The checkout or wheel may be gone by now, and the `harken` on PyPI is not this one.
    """
    from importlib.metadata import distribution

    from packaging.requirements import Requirement

    harken = distribution("harken")
    packages = " ".join(
        f'"{needed.name}{needed.specifier}"'
        for needed in map(Requirement, harken.requires or ())
        if needed.marker and needed.marker.evaluate({"extra": extra})
    )
    python = f'"{sys.executable}"' if sys.platform == "win32" else shlex.quote(sys.executable)
    if (harken.read_text("INSTALLER") or "").strip() == "uv":  # Its environments have no pip.
        return f"uv pip install --python {python} {packages}"
    return f"{python} -m pip install {packages}"
