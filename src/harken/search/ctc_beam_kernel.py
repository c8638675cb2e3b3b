"""The compiled loop of the CTC prefix beam search."""

import math
from typing import Any, NamedTuple

import numpy as np

from harken.compiling import int64, kernel, subroutine
from harken.lm.trie import score as ngram_score
from harken.search.base import Array, Floats
from harken.search.context import Tables
from harken.search.ranking import best_labels, keep_best, log_add
from harken.search.reading import mixed, read_unit
from harken.text.units import BLANK

PREFIX = np.dtype(
    [
        ("node", np.int64),
        ("hash", np.int64),
        ("parent_hash", np.int64),
        ("last", np.int64),
        ("ends_in_blank", np.float64),
        ("ends_in_label", np.float64),
        ("total", np.float64),
        # The best prefix that was dropped for this one: its parent's node, how far it was behind,
        # and how much of that was fused.
        ("rival", np.int64),
        ("deficit", np.float64),
        ("fused_deficit", np.float64),
        # Within a frame: a bit for each candidate unit that leads to a prefix in the beam,
        ("taken", np.int64),
        # and whether it gains its last unit now, and so still points at its parent's node.
        ("grows", np.int64),
    ]
)
# Prefixes share their history as a tree of these; -1 is its root.
NODE = np.dtype(
    [
        *[("parent", "i4"), ("unit", "i4"), ("frame", "i4"), ("probability", "f4")],
        *[("rival", "i4"), ("deficit", "f4"), ("fused_deficit", "f4")],
    ]
)
MOST_CANDIDATES = 63


class Room(NamedTuple):
    """Working space."""

    prefixes: Array
    """Slots for twice the beam. The one that a dropped candidate had is used again."""
    contexts: Array
    scores: Array
    """Of the best slots so far, which are in `ranking`."""
    ranking: Array
    unit_scores: Array
    """One for each candidate unit."""
    units: Array


@subroutine
def _stay(prefixes: Array, size: int, row: Floats, room: Room, unit_count: int) -> None:
    """Put the beam's prefixes into the room, each with the ways to it that this frame adds."""
    for index in range(size):
        room.prefixes[index] = prefixes[index]
        prefixes[index].taken = room.prefixes[index].grows = 0
    for index in range(size):
        prefix = room.prefixes[index]
        prefix.ends_in_blank = prefix.total + row[BLANK]
        prefix.ends_in_label += row[prefix.last]
        for choice in range(unit_count):
            for origin in range(size if room.units[choice] == prefix.last else 0):
                parent = prefixes[origin]
                if parent.hash == prefix.parent_hash:
                    parent.taken |= 1 << choice
                    score = parent.ends_in_blank if parent.last == prefix.last else parent.total
                    score += row[prefix.last]
                    # The unit's time is that of the way to it that weighs most.
                    if score >= max(prefix.ends_in_blank, prefix.ends_in_label):
                        prefix.node, prefix.grows = parent.node, 1
                    prefix.ends_in_label = log_add(prefix.ends_in_label, score)
                    break
        prefix.total = log_add(prefix.ends_in_blank, prefix.ends_in_label)


@subroutine
def _grow(new: Any, parent: Any, unit: int, score: float) -> None:
    new.hash, new.parent_hash, new.last = mixed(parent.hash, unit), parent.hash, unit
    new.ends_in_blank, new.ends_in_label, new.total = -math.inf, score, score
    new.node, new.grows, new.deficit = parent.node, 1, math.inf


@subroutine
def _is_outdone(room: Room, count: int, slot: int, nodes: Array) -> bool:
    """Whether a ranked prefix has the same future and is ahead, so that this one can never win.

    The beam then has room for one that can. The loser is noted, for n-best lists and confidence.
    """
    prefix, context = room.prefixes[slot], room.contexts[slot]
    for rank in range(count if context.future else 0):
        other = room.ranking[rank]
        if room.contexts[other].future == context.future:
            twin, lead = room.prefixes[other], room.contexts[other].score - context.score
            if (
                twin.ends_in_blank + lead >= prefix.ends_in_blank
                and twin.ends_in_label + lead >= prefix.ends_in_label
            ):
                deficit = twin.total + lead - prefix.total
                if deficit < twin.deficit and room.contexts[other].text != context.text:
                    twin.rival = prefix.node if prefix.grows else nodes[prefix.node].parent
                    twin.deficit, twin.fused_deficit = deficit, lead
                return True
    return False


@kernel(keep_best, read_unit, ngram_score)
def advance(
    prefixes: Array,
    contexts: Array,
    size: int,
    nodes: Array,
    node_count: int,
    log_probs: Floats,
    first_frame: int,
    margin: float,
    unit_margin: float,
    room: Room,
    tables: Tables,
    rise: float,
    neural: Floats,
) -> tuple[int, int]:
    """Changes the first `size` prefixes and their contexts; returns the new size and node count.

    `rise` is negative where there is nothing to fuse. `neural` is empty, or for a single frame has
    a neural language model's scores (prefixes, units).
    """
    scores, ranking, beam = room.scores, room.ranking, len(room.scores)
    for time in range(len(log_probs)):
        row = log_probs[time]
        unit_count = best_labels(row, unit_margin, room.unit_scores, room.units)
        if not unit_count:  # Most frames. Each prefix gains the same, and their order stands.
            for index in range(size):
                prefixes[index].total += row[BLANK]
                prefixes[index].ends_in_blank = prefixes[index].total
                prefixes[index].ends_in_label = -math.inf
            continue
        _stay(prefixes, size, row, room, unit_count)
        count = int64(0)
        for index in range(size):
            room.contexts[index] = contexts[index]
            score = room.prefixes[index].total + contexts[index].score
            if not _is_outdone(room, count, index, nodes):
                count = keep_best(scores, ranking, count, score, index)

        free = fresh = size
        for index in range(size):
            parent = prefixes[index]
            hope = parent.total + contexts[index].score + max(rise, 0.0)
            for choice in range(unit_count):
                unit = room.units[choice]
                floor = max(scores[0] - margin, scores[-1] if count == beam else -math.inf)
                if hope + row[unit] <= floor:
                    break
                if parent.taken >> choice & 1:
                    continue
                score = row[unit] + (parent.ends_in_blank if unit == parent.last else parent.total)
                room.contexts[free] = contexts[index]
                if len(neural):
                    room.contexts[free].settled += neural[index, unit]
                if rise >= 0:
                    read_unit(tables, room.contexts[free], unit)
                fused = score + room.contexts[free].score
                if not fused > floor:
                    continue
                _grow(room.prefixes[free], parent, unit, score)
                if not _is_outdone(room, count, free, nodes):
                    fresh += count < beam
                    used, free = free, ranking[beam - 1] if count == beam else fresh
                    count = keep_best(scores, ranking, count, fused, used)

        size = count
        while size > 1 and not scores[size - 1] > scores[0] - margin:
            size -= 1
        for index in range(size):
            prefixes[index] = room.prefixes[ranking[index]]
            contexts[index] = room.contexts[ranking[index]]
            prefix = prefixes[index]
            if prefix.grows:
                node = nodes[node_count]
                node.parent, node.unit, node.frame = prefix.node, prefix.last, first_frame + time
                node.probability = math.exp(row[prefix.last])
                prefix.node, node_count = node_count, node_count + 1
            elif prefix.ends_in_label > prefix.ends_in_blank:
                node = nodes[prefix.node]
                node.probability = max(node.probability, math.exp(row[prefix.last]))
            if prefix.node >= 0:
                node = nodes[prefix.node]
                node.rival, node.deficit = prefix.rival, prefix.deficit
                node.fused_deficit = prefix.fused_deficit
    return size, node_count
