"""Reads one more unit of a hypothesis, and scores it with the n-gram and the hotwords.

The score of an unfinished word or phrase is an estimate, which is made anew after every unit. So
hypotheses compete fairly within a word, and a match that fails leaves nothing behind.
"""

import math
from typing import Any

import numpy as np

from harken.compiling import int64, kernel, subroutine
from harken.lm.trie import score as ngram_score
from harken.search.base import Array
from harken.search.context import DIVISIONS, Tables
from harken.search.spelling import LETTERS
from harken.search.trie import NOWHERE, ROOT
from harken.text.units import BLANK

END = BLANK
"""Read as a unit, it ends the sentence."""
SPACE, APOSTROPHE = b" '"
AFTER_SPACE, IN_WORD, IN_CHARACTER = range(3)
# What a word that the n-gram lacks costs for each of its bytes, besides the penalty.
UNKNOWN_BYTE = 2.0
# A hotword is at least this likely, as a logarithm, whatever the n-gram makes of it.
HOTWORD_FLOOR = -12.0
# A history seldom makes a word likelier than this, as a logarithm.
HISTORY_GAIN = 4.0
NOT_LOOKED_UP = -1
NO_PHRASE_NODES = 2
HASH_MULTIPLIER = 6364136223846793005


@subroutine
def mixed(so_far: int, number: int) -> int:
    product = (so_far + number) * HASH_MULTIPLIER
    return product ^ (product >> 29)


@subroutine
def _child(nodes: Array, node: int, byte: int) -> int:
    first = nodes[node].first_child
    for child in range(first, first + nodes[node].children):
        if nodes[child].label == byte:
            return child
    return NOWHERE


@subroutine
def _match(tables: Tables, context: Any, byte: int) -> None:
    if len(tables.hotwords) == NO_PHRASE_NODES:
        return
    while True:
        child = _child(tables.hotwords, context.match, byte)
        if child != NOWHERE or context.match == ROOT:
            break
        context.match = tables.hotwords[context.match].fallback
    context.match = ROOT if child == NOWHERE else child
    context.settled += tables.hotword_weight * tables.hotwords[context.match].reward


@subroutine
def _look_up(tables: Tables, context: Any, division: int) -> None:
    node, word = context.node[division], tables.unknown_id
    shift = tables.unknown_shift - UNKNOWN_BYTE * context.length[division]
    if node != NOWHERE and tables.lexicon[node].word >= 0:
        word, shift = int64(tables.lexicon[node].word), 0.0
    score, after = ngram_score(tables.ngram, int64(context.history[division]), word)
    context.whole[division], context.after[division] = score + shift, after


@subroutine
def _floor(tables: Tables, context: Any, division: int) -> float:
    match = tables.hotwords[context.match]
    covered = match.advance + match.reward > 0 and match.depth > context.length[division]
    return HOTWORD_FLOOR if covered and tables.hotword_weight > 0 else -math.inf


@subroutine
def _end_word(tables: Tables, context: Any, may_go_on: bool) -> None:
    """The best division that ends a word here joins those whose word may still go on."""
    best, history, kept = -math.inf, np.int32(0), int64(0)
    for division in range(context.divisions):
        if context.after[division] == NOT_LOOKED_UP:
            _look_up(tables, context, division)
        score = max(context.whole[division], _floor(tables, context, division))
        score += context.past[division]
        if score > best:
            best, history = score, context.after[division]
        node = context.node[division]
        if may_go_on and kept < DIVISIONS - 1 and node != NOWHERE and tables.lexicon[node].children:
            context.past[kept] = context.past[division]
            context.history[kept] = context.history[division]
            context.node[kept], context.length[kept] = node, context.length[division]
            kept += 1
    context.past[kept], context.history[kept] = best, history
    context.node[kept], context.length[kept], context.divisions = ROOT, 0, kept + 1


@subroutine
def _estimate(tables: Tables, context: Any) -> float:
    """The n-gram's log-probability, with an unfinished word counted as all it may become."""
    best = -math.inf
    for division in range(context.divisions):
        score = 0.0
        if context.length[division]:
            score = -tables.unknown_penalty - UNKNOWN_BYTE * context.length[division]
            score = max(score, _floor(tables, context, division))
            if context.node[division] != NOWHERE:
                node = tables.lexicon[context.node[division]]
                score = max(score, node.longer)
                if node.word >= 0 and node.alone + HISTORY_GAIN > score:
                    _look_up(tables, context, division)
                    score = max(score, context.whole[division])
        best = max(best, context.past[division] + score)
    return best


@subroutine
def _place(tables: Tables, byte: int, following: int) -> int:
    """Of the character that begins with `byte`. The ranges are those of `COUNTED_WORD`."""
    if byte < 0xE0:
        return AFTER_SPACE if byte == SPACE else IN_WORD
    if byte > 0xE1:
        return IN_CHARACTER if 0xE3 <= byte <= 0xE9 or byte == 0xF0 else IN_WORD
    pair = byte << 8 | tables.letters[following]
    thai_burmese_khmer = (
        0xE0B8 <= pair <= 0xE0BB or 0xE180 <= pair <= 0xE182 or 0xE19E <= pair <= 0xE19F
    )
    return IN_CHARACTER if thai_burmese_khmer else IN_WORD


@subroutine
def read_unit(tables: Tables, context: Any, unit: int) -> None:
    """Changes `context`."""
    over_words = len(tables.lexicon) > 0
    start, stop = tables.starts[unit], tables.starts[unit + 1]
    for index in range(start - 1 if context.held else start, stop):
        byte = context.held if index < start else int64(tables.letters[index])
        context.held = byte if index + 1 == stop and 0xE0 <= byte <= 0xE1 else 0
        if context.held:
            break
        context.text = mixed(context.text, byte)
        if byte & 0xC0 != 0x80:  # It begins a character.
            place = _place(tables, byte, index + 1)
            if place != IN_WORD or context.place != IN_WORD:
                if context.place != AFTER_SPACE:
                    _match(tables, context, int64(SPACE))
                    if over_words:
                        _end_word(tables, context, place != AFTER_SPACE)
                if place != AFTER_SPACE:
                    context.settled += tables.word_bonus
            elif byte == APOSTROPHE or 0xEA <= byte <= 0xED:  # Korean. Only hotwords end here.
                _match(tables, context, int64(SPACE))
            context.place = place
            context.settled += tables.letter_bonus * LETTERS[byte]
        if byte != SPACE:
            _match(tables, context, byte)
            if byte == APOSTROPHE:
                _match(tables, context, int64(SPACE))
            for division in range(context.divisions if over_words else 0):
                context.length[division] += 1
                context.after[division] = NOT_LOOKED_UP
                if context.node[division] != NOWHERE:
                    context.node[division] = _child(
                        tables.lexicon, int64(context.node[division]), byte
                    )
    if len(tables.unit_ids) or (over_words and unit == END):
        word = tables.end_id if unit == END else int64(tables.unit_ids[unit])
        score, context.history[0] = ngram_score(tables.ngram, int64(context.history[0]), word)
        context.past[0] += score + (tables.unknown_shift if word == tables.unknown_id else 0.0)
    if len(tables.ngram[0]):
        future = mixed(unit << 2 | context.place, context.match << 32)
        for division in range(context.divisions):
            word = int64(context.node[division]) << 16 | context.length[division]
            future = mixed(mixed(future, int64(context.history[division])), word)
        context.future = future
    language = _estimate(tables, context) if over_words else context.past[0]
    context.score = context.settled + tables.lm_weight * language
    if unit != END:
        context.score += tables.hotword_weight * tables.hotwords[context.match].advance


@kernel(ngram_score)
def read_units(tables: Tables, contexts: Array, units: Array) -> None:
    """A unit for each context, or all of them in turn for a single one."""
    for index in range(len(units)):
        read_unit(tables, contexts[min(index, len(contexts) - 1)], units[index])
