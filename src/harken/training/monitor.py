"""Watches a run: keeps its figures, shows them, and says what is going wrong."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.model.run import Run
from harken.training import diagnosis
from harken.training.board import Board
from harken.training.history import History, Stretch
from harken.training.probe import Probe
from harken.training.ranks import Ranks
from harken.training.schedule import Position, Schedule
from harken.training.suspects import Suspects
from harken.training.update import Outcome, PendingOutcome
from harken.training.validation import Validation

logger = logging.getLogger(__name__)

MAX_BAD_STEPS = 20
PLOTTED_STEPS = 20
REMEMBERED_NORMS = 100
PICTURE_SECONDS = 60
# Workers take a while to start, and the first epoch of a small corpus fills the cache.
STARVATION_STEPS = 100


class Monitor:
    """Every rank has one. The first one's batches give the training curves."""

    def __init__(
        self,
        run: Run,
        schedule: Schedule,
        validation: Sequence[Utterance],
        ranks: Ranks,
        folder: Path,
    ) -> None:
        self._run, self._schedule, self._ranks, self._folder = run, schedule, ranks, folder
        self._probe = Probe(run, validation)
        self._board: Board | None = None
        self.history = History(schedule.config.patience)
        self._since_validation, self._since_plot = Stretch(), Stretch()
        self._suspects = Suspects()
        self._pending: tuple[PendingOutcome, int, float] | None = None
        self._norms: deque[float] = deque(maxlen=REMEMBERED_NORMS)
        self._times: deque[tuple[float, float, float]] = deque(maxlen=STARVATION_STEPS)
        self._clock = self._audio_seconds = self._pictured = 0.0
        self._bad_steps = self._steps_here = 0
        self._said: set[str] = set()
        self.status = ""

    def start(self, position: Position, state: dict[str, Any] | None) -> None:
        self._clock, self._audio_seconds = perf_counter(), position.audio_seconds
        if state:
            for line in state["records"]:
                self.history.add(line)
            self._said = set(state["said"])
            self._since_validation.totals.update(state["totals"])
            self._suspects.merge(state["suspects"] if self._ranks.leads else {})
        if self._ranks.leads:
            self._board = Board(self._folder, position.step)
            self._board.log(self.history.lines)

    def state(self) -> dict[str, Any]:
        """For a checkpoint. All ranks must call it."""
        self.catch_up()
        parts, self._suspects = self._ranks.gather(self._suspects.losses), Suspects()
        for losses in parts if self._ranks.leads else ():
            self._suspects.merge(losses)
        return {
            "records": self.history.lines,
            "said": sorted(self._said),
            "totals": dict(self._since_validation.totals),
            "suspects": self._suspects.losses,
        }

    def stepped(self, pending: PendingOutcome, at: Position, rate: float, waited: float) -> None:
        """The step before this one is looked at now, so that the device always has work."""
        self.catch_up()
        self._pending = pending, at.step, rate
        now = perf_counter()
        self._times.append((now - self._clock, waited, at.audio_seconds - self._audio_seconds))
        self._clock, self._audio_seconds = now, at.audio_seconds
        self._steps_here += 1
        if self._steps_here % STARVATION_STEPS == 0 and self._steps_here > STARVATION_STEPS:
            elapsed, waited, _ = map(sum, zip(*self._times, strict=True))
            self._say(diagnosis.starved(waited, elapsed), on_any_rank=True)

    def catch_up(self) -> None:
        if self._pending is None:
            return
        (pending, step, rate), self._pending = self._pending, None
        outcome = pending.read()
        if not math.isfinite(outcome.gradient_norm):
            self._skipped(outcome)
            return
        self._bad_steps = 0
        self.status = f"step {step}, loss {sum(outcome.losses) / outcome.labels:.2f}"
        self._since_validation.add(outcome)
        self._since_plot.add(outcome)
        self._suspects.add(outcome)
        self._norms.append(outcome.gradient_norm)
        self._say(diagnosis.exploding_gradients(list(self._norms), self._schedule.config.clip))
        if self._board and step % PLOTTED_STEPS == 0:
            optimiser = {"learning_rate": rate, "gradient_norm": outcome.gradient_norm}
            self._board.plot("train", self._since_plot.take() | optimiser, step)
            self._board.plot("speed", self._speed(PLOTTED_STEPS), step)

    def record(self, validation: Validation, at: Position) -> None:
        epoch = at.utterances / self._schedule.epoch_utterances
        self.history.add(
            {"step": at.step, "epoch": round(epoch, 2), "seconds": round(at.seconds, 1)}
            | {"train": self._since_validation.take(), "validation": validation.score._asdict()}
            | self._speed(STARVATION_STEPS)
        )

    def report(self, validation: Validation, at: Position) -> None:
        """Of the last record. It comes after the checkpoint, which a failure here cannot cost."""
        score, progress = validation.score, self._schedule.progress(at)
        epoch, losses = (self.history.lines[-1][name] for name in ("epoch", "train"))
        if self._board:
            logger.info(
                "%3.0f%%  step %d, epoch %d, %.0f s: %s; "
                "validation loss %.3f, WER %.1f%%, CER %.1f%%",
                *(100 * progress, at.step, math.ceil(epoch), at.seconds),
                ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items() if name != "loss"),
                *(score.loss, score.wer, score.cer),
            )
            self._board.plot("validation", score._asdict(), at.step)
            last = at.validations == self._schedule.config.validations
            if last or at.seconds - self._pictured > PICTURE_SECONDS:
                self._pictured = at.seconds
                self._probe.show(self._board, at.step)
            self._board.log(self.history.lines)
            self._diagnose(validation, progress, at.step)
        self._clock = perf_counter()

    def finished(self, validation: Validation) -> None:
        if self.history.has_stalled:
            logger.info("stopped early: train.patience validations in a row were no better")
        self._say(diagnosis.undertrained(self.history.records, self.history.lines[-1]["epoch"]))
        self._suspects.report(validation.losses, self._run.units, self._folder)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _diagnose(self, validation: Validation, progress: float, step: int) -> None:
        long_run = step > self._schedule.config.warmup_steps + diagnosis.LEARNING_STEPS
        self._say(diagnosis.overfitting(self.history.records))
        if long_run or progress >= diagnosis.LEARNING_PROGRESS:
            self._say(diagnosis.blank_collapse(validation.empty_share))
            self._say(diagnosis.flat_loss(self.history.records))
        if long_run or progress >= diagnosis.ALIGNED_PROGRESS:
            self._say(diagnosis.bad_attention(self._probe.alignments()))

    def _skipped(self, outcome: Outcome) -> None:
        """Every rank comes here for the same step, and only some know the cause."""
        rows = [" + ".join(keys) for batch in outcome.batches for keys in batch.keys]
        bad = [
            row for row, loss in zip(rows, outcome.losses, strict=True) if not math.isfinite(loss)
        ]
        shares = self._ranks.gather((bad, rows))
        bad, rows = ([row for share in shares for row in share[part]] for part in (0, 1))
        if self._ranks.leads and (bad or not outcome.may_overflow):
            logger.warning(
                "non-finite %s, so a step was skipped: %s; check that audio and text, or if it "
                "happens again on others, lower train.learning_rate",
                "loss" if bad else "gradient",
                ", ".join(bad or rows),
            )
        self._bad_steps += 1
        if self._bad_steps >= MAX_BAD_STEPS:
            raise HarkenError(f"{self._folder}: training diverged; lower train.learning_rate")

    def _speed(self, steps: int) -> dict[str, float]:
        elapsed, waited, audio = map(
            sum, zip(*list(self._times)[-steps:], (1e-9, 0, 0), strict=True)
        )
        return {
            "audio_per_second": round(audio / elapsed, 1),
            "waiting": round(waited / elapsed, 3),
        }

    def _say(self, line: str | None, on_any_rank: bool = False) -> None:
        """Each diagnosis is given once."""
        name = " ".join((line or "").split()[:2])
        if name and name not in self._said and (self._ranks.leads or on_any_rank):
            self._said.add(name)
            logger.warning("%s", line)
