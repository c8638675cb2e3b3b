"""How long work tells its caller how far it has come."""

from collections.abc import Callable

OnProgress = Callable[[float, str], None]
"""Takes the share done, and what is being done."""


def quietly(share: float, status: str) -> None:
    pass
