"""What the HTML pages and their plots share. A page needs no other file, and runs no script."""

import base64
import re
from collections.abc import Mapping

CELL_CHARACTERS = 300
COLOURS = "#3b6ea5", "#d9822b"
# Terminal controls, changes of writing direction, and the bytes of names that are not UTF-8.
INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, limit: int) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    text = text if len(text) <= limit else text[: limit - 1] + "\u2026"
    return INVISIBLE.sub(lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text)


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill a template, named from the package's root, that extends `pages/page.html`."""
    from jinja2 import Environment, PackageLoader

    pages = Environment(
        loader=PackageLoader("harken", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters["cell"] = lambda value, limit=CELL_CHARACTERS: visible(str(value), limit)
    pages.filters["thousands"] = "{:,}".format
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return pages.get_template(template).render(values)
