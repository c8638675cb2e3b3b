"""The decoding methods by name. Nothing is imported for one until it is built."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from harken.search.base import Search


class Builder(NamedTuple):
    needs: tuple[set[str], ...]
    """A model must have one graph of each set."""
    build: Callable[..., Search[Any]]
    """It takes a back end and the options."""


def _method(function: str, *needs: set[str]) -> Builder:
    return Builder(needs, lambda *given: resolve_name(f"harken.runtime.{function}")(*given))


# Best first. One whose name ends in "greedy" takes no language model and no hotwords.
METHODS = {
    "rescore": _method("methods:rescore", {"ctc", "joiner"}, {"rescore", "rescore_both"}),
    "rnnt-beam": _method("methods:rnnt_beam", {"joiner"}),
    "rnnt-greedy": _method("methods:rnnt_greedy", {"joiner"}),
    "attention": _method("methods:attention", {"decoder_step", "speller_step"}),
    "ctc-beam": _method("methods:ctc_beam", {"ctc"}),
    "ctc-greedy": _method("methods:ctc_greedy", {"ctc"}),
}

if TYPE_CHECKING:
    Method = str
else:  # Settings and the command line refuse any other name, and list these.
    Method = Literal[*METHODS]
