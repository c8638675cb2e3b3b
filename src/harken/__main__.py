"""The `harken` program."""

import atexit
import gc
import os
import sys

# Imports make many objects and no garbage. At Python's own threshold, looking for it takes a
# seventh of the time to the first text.
NEW_OBJECTS_PER_COLLECTION = 100_000


def main() -> None:
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # The first to register runs last.
    from harken.cli import run

    # Text in any script must survive a pipe, whatever the system's code page.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    statuses.append(run(sys.argv[1:]))
    sys.exit(statuses[0])


def _leave(statuses: list[int]) -> None:
    """Threads have ended, and libraries have cleaned up. To free every object takes 0.2 s more."""
    if statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


if __name__ == "__main__":
    main()
