"""Looks for better settings, then keeps only the changes that the data can vouch for."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from harken.evaluation.tuning.knobs import (
    KNOBS,
    LANGUAGE_MODELS,
    LM_WEIGHTS,
    SECOND_LM_SHARE,
    Changes,
)
from harken.evaluation.tuning.trials import Trial, flags
from harken.evaluation.uncertainty import (
    LEVEL,
    chance_of_gain,
    paired_test,
    single_utterances,
    unseen_rate,
)

logger = logging.getLogger(__name__)

STEP_SHARES = (1.0, 1.0, 0.5)
"""A round over the knobs for each. A repeat costs nothing where the last round moved nothing."""
WIDEST_BEAM = 64
# Hotwords and n-best lists need some choice, even where the best text does not.
NARROWEST_BEAM = 4
GAIN_PER_DOUBLING = 0.03
"""The share of the errors that must go for each doubling of the time."""
LEAST_SAVING = 0.1
"""The share of the time that a narrower beam must save."""
HARMLESS_POINTS, HARMLESS_SHARE = 0.2, 0.02
"""What a narrower beam may cost at worst: the larger of these."""


class Runs(Protocol):
    done: list[Trial]

    def __call__(self, changes: Changes) -> Trial: ...


def choose(trials: Runs, offered: Changes, knobs: Sequence[str], sweeps_beam: bool) -> Trial:
    """`offered` changes are where the search starts, but they too must earn their place."""
    best = _descend(trials, trials(offered), knobs)
    if sweeps_beam:
        best = _widen(trials, best)
    held = offered.keys() - set(LANGUAGE_MODELS)
    chosen, present = _simplify(trials, best, held), trials({})
    if chosen.changes and not _is_real(chosen, present, trials.done):
        logger.info("%s: the gain could be chance", flags(chosen.changes))
        chosen = present
    return _narrow(trials, chosen) if sweeps_beam else chosen


def _descend(trials: Runs, best: Trial, knobs: Sequence[str]) -> Trial:
    """A compass search: along each knob in turn, for as long as the errors fall."""
    knobs = list(knobs)
    for share in STEP_SHARES:
        for name in tuple(knobs):
            knob, start = KNOBS[name], best
            for step in share * knob.step, -share * knob.step:
                if best is start:
                    best = _walk(trials, best, name, _adding(step, knob.lowest, knob.highest))
            along = (trial for trial in trials.done if trial.differs_only_in(name, best))
            if all((trial.errors == best.errors).all() for trial in along):
                knobs.remove(name)  # Such as the unknown penalty, where no word is unknown.
    return best


def _adding(step: float, lowest: float, highest: float) -> Callable[[float], float]:
    return lambda value: round(min(max(value + step, lowest), highest), 3)


def _walk(trials: Runs, best: Trial, name: str, move: Callable[[float], float]) -> Trial:
    while True:
        trial = trials({**best.changes, name: move(getattr(best.options, name))})
        if trial.wer >= best.wer:
            return best
        best = trial


def _widen(trials: Runs, best: Trial) -> Trial:
    """One doubling may show little where two show more, so it goes on while the errors fall."""
    last = best
    while last.options.beam < WIDEST_BEAM:
        wider = trials({**best.changes, "beam": min(2 * last.options.beam, WIDEST_BEAM)})
        if wider.wer >= last.wer or not _is_worth_its_time(wider, best):
            break
        best, last = wider if _is_real(wider, best) else best, wider
    return best


def _narrow(trials: Runs, chosen: Trial) -> Trial:
    """Too little data shows no harm in anything, so harm is bounded rather than looked for."""
    best, beam = chosen, chosen.options.beam
    allowed = max(HARMLESS_POINTS, HARMLESS_SHARE * chosen.wer)
    while beam := beam // 2:
        trial = trials({**chosen.changes, "beam": beam})
        groups = single_utterances(len(chosen.errors))
        interval = paired_test(chosen.errors, trial.errors, chosen.words, groups).interval
        harm = max(interval[1] if interval else math.inf, unseen_rate(int(chosen.words.sum())))
        saves = trial.cpu_seconds <= (1 - LEAST_SAVING) * best.cpu_seconds
        if beam >= NARROWEST_BEAM and harm <= allowed and saves:
            best = trial
    return best


def _simplify(trials: Runs, best: Trial, held: Collection[str]) -> Trial:
    """Take back each change without which it is not clearly worse than the best."""
    kept = best
    # Weights come before their language model, which then has its best chance.
    for name in sorted(best.changes, key=lambda name: name in LANGUAGE_MODELS):
        if name in held or name not in kept.changes:
            continue
        without = _without(trials, kept, {name})
        change = flags({name: kept.changes[name]})
        if name in LANGUAGE_MODELS:  # Its weights go too, unless they suit a model that stays.
            bare = _without(trials, kept, {name, *LM_WEIGHTS, SECOND_LM_SHARE})
            without = without if _is_real(without, bare) else bare
            rivals = [trial for trial in trials.done if name in trial.changes]
        else:
            rivals = [trial for trial in trials.done if trial.differs_only_in(name, best)]
        if not _is_real(best, without, rivals):
            logger.info("%s: the gain could be chance", change)
            kept = without
        elif name in LANGUAGE_MODELS and not _is_worth_its_time(kept, without):
            logger.info("%s: the gain is too small for the time that it takes", change)
            kept = best = without
    return kept


def _without(trials: Runs, trial: Trial, names: Collection[str]) -> Trial:
    return trials({name: value for name, value in trial.changes.items() if name not in names})


def _is_real(better: Trial, worse: Trial, rivals: Sequence[Trial] = ()) -> bool:
    """`rivals` are those among which `better` was picked."""
    tried = [worse.errors - rival.errors for rival in rivals]
    groups = single_utterances(len(worse.errors))
    return chance_of_gain(worse.errors - better.errors, tried, groups) <= LEVEL


def _is_worth_its_time(better: Trial, worse: Trial) -> bool:
    doublings = math.log2(max(better.cpu_seconds, 1e-3) / max(worse.cpu_seconds, 1e-3))
    return worse.wer - better.wer >= GAIN_PER_DOUBLING * doublings * worse.wer
