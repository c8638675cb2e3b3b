"""The error rates of one or two models on a set of utterances, with their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.evaluation.scoring import Evaluation
from harken.evaluation.uncertainty import (
    Difference,
    Groups,
    Interval,
    bootstrap_interval,
    independent_groups,
    paired_test,
)
from harken.metrics import ErrorCounts
from harken.search.base import Integers

WORDS, CHARACTERS = ("word_errors", "words"), ("character_errors", "characters")


class Rate(NamedTuple):
    counts: ErrorCounts
    interval: Interval | None


class Slice(NamedTuple):
    label: str
    rows: Integers
    rates: list[Rate]
    """One for each model."""


def scored_rows(evaluations: Sequence[Evaluation]) -> Integers:
    """What any model could read counts for all, so that none gains by failing on a hard one."""
    return np.unique(np.concatenate([each.readable for each in evaluations]))


def groups_of(evaluation: Evaluation, rows: Integers) -> Groups:
    return independent_groups([evaluation.utterances[row] for row in rows])


def interval_of(
    evaluation: Evaluation, rows: Integers, groups: Groups, counts: tuple[str, str] = WORDS
) -> Interval | None:
    errors, lengths = (evaluation.each(count, rows) for count in counts)
    return bootstrap_interval(errors, lengths, groups)


def rate_slice(label: str, rows: Integers, evaluations: Sequence[Evaluation]) -> Slice:
    groups = groups_of(evaluations[0], rows)
    rates = [Rate(each.counts_of(rows), interval_of(each, rows, groups)) for each in evaluations]
    return Slice(label, rows, rates)


def compare(first: Evaluation, second: Evaluation, rows: Integers, groups: Groups) -> Difference:
    errors = first.each("word_errors", rows), second.each("word_errors", rows)
    return paired_test(*errors, first.each("words", rows), groups)
