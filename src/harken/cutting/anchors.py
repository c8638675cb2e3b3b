"""Where what was heard and what is written agree, found in about linear time."""

from bisect import bisect_left
from collections.abc import Sequence

# A phrase that the text repeats is tried only this often on each side of where it is expected.
NEAREST = 16

type Chain = tuple[int, int, Chain | None]


def find_anchors(heard: Sequence[int], written: Sequence[int], size: int) -> list[tuple[int, int]]:
    """Pairs of places, rising on both sides: each is the middle of `size` units that are equal.

    They are the longest such chain, by Hunt and Szymanski's method.
    """
    places: dict[tuple[int, ...], list[int]] = {}
    for place in range(len(written) - size + 1):
        places.setdefault(tuple(written[place : place + size]), []).append(place)
    # For each length, the chain that ends earliest in the text.
    ends: list[int] = []
    chains: list[Chain] = []
    for index in range(len(heard) - size + 1):
        found = places.get(tuple(heard[index : index + size]), [])
        expected = bisect_left(found, index * len(written) / len(heard))
        for place in reversed(found[max(expected - NEAREST, 0) : expected + NEAREST]):
            length = bisect_left(ends, place)
            if ends[length : length + 1] != [place]:
                ends[length : length + 1] = [place]
                chains[length : length + 1] = [
                    (index, place, chains[length - 1] if length else None)
                ]
    anchors, chain = [], chains[-1] if chains else None
    while chain:
        index, place, chain = chain
        anchors.append((index + size // 2, place + size // 2))
    return anchors[::-1]
