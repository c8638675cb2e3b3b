"""The training loop. All that it knows of a model is `loss(batch)`."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from time import monotonic

from harken.errors import Interrupted
from harken.model.run import WEIGHTS_FILE, Run, save_weights
from harken.progress import OnProgress
from harken.training.checkpoints import Checkpoints, Score
from harken.training.feed import Feed, Place
from harken.training.hardware import release_freed_memory
from harken.training.monitor import Monitor
from harken.training.ranks import Ranks
from harken.training.schedule import Position, Schedule
from harken.training.stopping import StopRequest, deferred_signals
from harken.training.update import Updater
from harken.training.validation import Validation, Validator

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 600


class Trainer:
    def __init__(
        self,
        run: Run,
        schedule: Schedule,
        open_feed: Callable[[Place], Feed],
        validator: Validator,
        monitor: Monitor,
        ranks: Ranks,
        folder: Path,
    ) -> None:
        self._model, self._schedule, self._config = run.model, schedule, schedule.config
        self._validator, self._monitor = validator, monitor
        self._ranks, self._folder = ranks, folder
        self._update = Updater(run.model, self._config, ranks)
        self._checkpoints = Checkpoints(folder, self._config.average)
        self._position, place = self._restore()
        self._feed = open_feed(place)
        self._validated: dict[int, Validation] = {}
        """By step, since this process began."""
        self._stopping = 0
        """The signal that any rank has had."""

    def fit(self, started: float, on_step: OnProgress) -> None:
        """Train to the end of the schedule, whose clock began at `started`, and save the model."""
        position, validations = self._position, self._config.validations
        started -= position.seconds
        saved = position.seconds
        with deferred_signals() as stop, closing(self._feed), closing(self._monitor):
            while position.validations < validations and not self._monitor.history.has_stalled:
                due = self._schedule.validations_due(position)
                if due <= position.validations:
                    self._step()
                    if self._ranks.leads:
                        on_step(self._schedule.progress(position), self._monitor.status)
                    self._synchronise(started, stop)
                elif validation := self._validate(stop):
                    position.validations, saved = due, position.seconds
                    self._validated[position.step] = validation
                    self._monitor.record(validation, position)
                    self._save(validation.score)
                    self._monitor.report(validation, position)
                    took = monotonic() - started - position.seconds
                    self._schedule.validation_seconds = self._ranks.gather(took)[0]
                    self._schedule.validated_at = position.seconds
                else:
                    self._synchronise(started, stop)
                if self._stopping:
                    self._save()
                    logger.info("saved at step %d; the same command resumes", position.step)
                    raise Interrupted(self._stopping)
                if position.seconds - saved > CHECKPOINT_SECONDS:
                    saved = position.seconds
                    self._save()
        self._finish()

    def _step(self) -> None:
        position, schedule = self._position, self._schedule
        if not self._model.training:
            self._model.train()
        self._update.freeze_encoder(frozen := schedule.frozen(position))
        batches = [
            batch._replace(
                progress=schedule.progress(position), warmed_up=schedule.warmup(position) == 1
            )
            for batch in self._feed.take(self._config.accumulate, frozen)
        ]
        labels, utterances, samples = self._ranks.sum(
            sum(batch.labels for batch in batches),
            sum(len(row) for batch in batches for row in batch.keys),
            sum(batch.recorded_samples for batch in batches),
        )
        rate = schedule.learning_rate(position)
        pending = self._update(batches, labels, rate, schedule.loaded_rate(position))
        position.step += 1
        position.frozen_steps += frozen
        position.utterances += round(utterances)
        position.audio_seconds += samples / self._model.config.features.sample_rate
        self._monitor.stepped(pending, position, rate, self._feed.waited)

    def _synchronise(self, started: float, stop: StopRequest) -> None:
        """All ranks go by the first one's clock, and stop if any is told to."""
        elapsed = monotonic() - started if self._ranks.leads else 0.0
        self._position.seconds, told = self._ranks.sum(elapsed, stop.number)
        self._stopping = max(self._ranks.gather(stop.number)) if told else 0

    def _validate(self, stop: StopRequest) -> Validation | None:
        self._monitor.catch_up()
        return self._validator(stop, self._update.dtype)

    def _save(self, score: Score | None = None) -> None:
        release_freed_memory()  # Saving takes a copy of the weights.
        state = {
            "monitor": self._monitor.state(),
            "model": self._model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._update.optimizers],
            "loss_scale": self._update.loss_scale,
            "precision": str(self._update.dtype),
            "position": asdict(self._position),
            "places": self._ranks.gather(tuple(self._feed.place)),
        }
        self._ranks.on_leader(lambda: self._checkpoints.save(state, self._position.step, score))

    def _restore(self) -> tuple[Position, Place]:
        state = self._checkpoints.restore()
        self._model.load_state_dict(state["model"])
        if "position" not in state:  # These are the initial weights.
            self._monitor.start(Position(), None)
            return Position(), Place()
        for optimizer, saved in zip(self._update.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["precision"] == str(self._update.dtype):
            self._update.loss_scale.copy_(state["loss_scale"])
        position, places = Position(**state["position"]), state["places"]
        self._monitor.start(position, state["monitor"])
        logger.info("resuming at step %d", position.step)
        if len(places) == self._ranks.count:
            return position, Place(*places[self._ranks.index])
        # The data is dealt anew to another number of ranks, so it starts again from a fresh pool.
        return position, Place(max(places)[0] + 1)

    def _finish(self) -> None:
        self._checkpoints.best = self._ranks.gather(self._checkpoints.best)[0]
        best, count = self._checkpoints.best[0][0], len(self._checkpoints.best)
        validation = self._validate_average(count)
        # Checkpoints from far apart, as in a short run, can average to something worse.
        if validation.score.loss > best.loss and validation.score.cer >= best.cer:
            count, validation = 1, self._validate_average(1)

        def write() -> None:
            self._monitor.finished(validation)
            save_weights(self._folder / WEIGHTS_FILE, self._model.state_dict())
            self._checkpoints.discard()

        self._ranks.on_leader(write)
        chosen = f"the average of {count} checkpoints" if count > 1 else "the best checkpoint"
        score = validation.score
        logger.info("saved %s: validation WER %.1f%%, CER %.1f%%", chosen, score.wer, score.cer)

    def _validate_average(self, count: int) -> Validation:
        self._model.load_state_dict(self._checkpoints.average(count))
        known = self._validated.get(self._checkpoints.best[0][1]) if count == 1 else None
        validation = known or self._validator(StopRequest(), self._update.dtype)
        assert validation is not None
        return validation
