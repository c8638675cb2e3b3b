"""Reads the manual's Markdown: its links and anchors, and the commands in its code."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("src/**/README.md")),
]
ASSIGNMENT = re.compile(r"[A-Z_]+=.*")


@dataclass
class Command:
    words: list[str]
    variables: dict[str, str]


def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in [block, *(block.children or [])]]


def links(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in tokens(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them, with a number after one that repeats."""
    found, names = set(), []
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            name = re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
            found.add(f"{name}-{names.count(name)}" if name in names else name)
            names.append(name)
    return found


def blocks(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def commands(script):
    """Each program of a shell script, less its redirections. A `$(...)` becomes a word."""
    for line in re.sub(r"\$\(.*?\)", "stand-in", script).replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;>")
        lexer.whitespace_split, words = True, []
        for word in [*lexer, ";"]:
            if word not in ("|", "&", "&&", ";"):
                words.append(word)
            elif words:
                yield _command(words[: words.index(">")] if ">" in words else words)
                words = []


def _command(words):
    words, variables = words[words[0] == "export" :], {}
    while words and ASSIGNMENT.fullmatch(words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    return Command(words, variables)
