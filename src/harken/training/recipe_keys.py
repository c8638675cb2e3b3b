"""Which key of a recipe somebody meant."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from harken.errors import did_you_mean
from harken.settings import Settings


def likely_key(path: Sequence[str], recipe: type[Settings]) -> str:
    """The end of a message, for a key that is misspelt, or is in the wrong section or none."""
    given = ".".join([*path[:-1][:1], path[-1]])  # Between them may be the encoder's kind.
    known = [key for key in _keys(recipe) if key != given]
    elsewhere = (key for key in known if key.rpartition(".")[2] == path[-1])
    return did_you_mean(next(elsewhere, given), known)


def _keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from _keys(field.annotation, f"{prefix}{name}.")
    for member in get_args(annotation):
        yield from _keys(member, prefix)
