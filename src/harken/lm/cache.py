"""Keeps each ARPA file's converted copy, so that only its first use is slow."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from harken.errors import HarkenError
from harken.lm.container import FORMAT_VERSION
from harken.text.normaliser import TextNormaliser

logger = logging.getLogger(__name__)


QUIET_BYTES = 5_000_000


def open_converted[T](arpa: Path, normaliser: TextNormaliser, opener: Callable[[Path], T]) -> T:
    """It is converted again if it has changed or its copy is damaged, and old copies go."""
    status = arpa.stat()
    case = "keep" if normaliser.verbatim else normaliser.case
    name = _digest(arpa.resolve(), case, case != "keep" and normaliser.language)
    # A copy can keep the size and the time of writing, but not the time of the last change.
    edition = _digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    folder = user_cache_path("harken", appauthor=False) / f"ngrams-{FORMAT_VERSION}"
    path = folder / f"{name}-{edition}.lm"
    with suppress(HarkenError, OSError):
        return opener(path)

    from filelock import FileLock

    from harken.lm.arpa_reader import read_arpa
    from harken.lm.packing import write_packed

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{name}.lock"):  # The others wait, and find it done.
            with suppress(HarkenError, OSError):
                return opener(path)
            if status.st_size > QUIET_BYTES:
                logger.info("%s: converting it, this once", arpa)
            write_packed(path, read_arpa(arpa, normaliser))
            for old in set(folder.glob(f"{name}-*.lm")) - {path}:
                with suppress(OSError):  # Windows keeps a file that is mapped.
                    old.unlink()
            return opener(path)
    except OSError as error:
        raise HarkenError(
            f"{arpa}: its converted copy cannot be kept in {folder} ({error.strerror}); "
            "convert it with harken lm"
        ) from None


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
