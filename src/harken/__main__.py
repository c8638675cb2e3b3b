"""The `harken` program."""

import gc
import sys

# Imports make many objects and no garbage. At Python's own threshold, looking for it takes a
# seventh of the time to the first text.
NEW_OBJECTS_PER_COLLECTION = 100_000


def main() -> None:
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    from harken.cli import run

    # Text in any script must survive a pipe, whatever the system's code page.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # Or Python searches it all for garbage again as it exits.
    sys.exit(status)


if __name__ == "__main__":
    main()
