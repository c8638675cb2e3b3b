"""How far training has come, and the learning rate there."""

import math
from dataclasses import dataclass

from harken.training.recipe import TrainConfig

# Warm-up never takes more than this share of a short run.
MAX_WARMUP = 0.2
# Against the clock, training goes on at least this many times as long as a validation took.
TRAINING_PER_VALIDATION = 6
# At the end come the last validation, that of the average, and saving.
CLOSING_VALIDATIONS = 2.5


@dataclass
class Position:
    step: int = 0
    utterances: int = 0
    audio_seconds: float = 0.0
    seconds: float = 0.0
    validations: int = 0
    frozen_steps: int = 0


@dataclass
class Schedule:
    config: TrainConfig
    epoch_utterances: float
    validation_seconds: float = 0.0
    """How long the last one took."""
    validated_at: float = 0.0
    """When it began."""

    def progress(self, position: Position) -> float:
        """From 0 to 1."""
        config = self.config
        if config.max_steps:
            return position.step / config.max_steps
        return min(max(self._share_of_epochs(position), self._share_of_time(position)), 1.0)

    def validations_due(self, position: Position) -> int:
        """So far. A run that is short of time leaves some out, but never the last."""
        progress = self.progress(position)
        hurried = not self.config.max_steps and self._share_of_epochs(position) < progress < 1
        rest = (1 + TRAINING_PER_VALIDATION) * self.validation_seconds
        if hurried and position.seconds < self.validated_at + rest:
            return position.validations
        return math.floor(progress * self.config.validations + 1e-9)

    def _share_of_epochs(self, position: Position) -> float:
        return position.utterances / self.epoch_utterances / (self.config.max_epochs or math.inf)

    def _share_of_time(self, position: Position) -> float:
        budget = 60 * (self.config.max_minutes or math.inf)
        closing = CLOSING_VALIDATIONS * self.validation_seconds
        return position.seconds / max(budget - closing, budget / 2)

    def warmup(self, position: Position) -> float:
        """From 0 to 1."""
        by_steps = (position.step + 1) / (self.config.warmup_steps + 1)
        return min(max(by_steps, self.progress(position) / MAX_WARMUP), 1.0)

    def frozen(self, position: Position) -> bool:
        config = self.config
        return position.step < config.freeze_steps or self.progress(position) < config.freeze_share

    def loaded_rate(self, position: Position) -> float:
        """A multiple of the learning rate. A released encoder gets a warm-up of its own."""
        if not position.frozen_steps:
            return self.config.loaded_rate
        released = position.step - position.frozen_steps
        return self.config.loaded_rate * min((released + 1) / (self.config.warmup_steps + 1), 1.0)

    def learning_rate(self, position: Position) -> float:
        """A linear rise, times a fall."""
        config, done = self.config, self.progress(position)
        peak, final = config.learning_rate, config.final_learning_rate
        match config.decay:
            case "linear":
                rate = peak + (final - peak) * done
            case "cosine":
                rate = final + (peak - final) * (1 + math.cos(math.pi * done)) / 2
            case "exponential":
                rate = peak * (final / peak) ** done
            case "noam":
                rate = peak * min(math.sqrt((config.warmup_steps + 1) / (position.step + 1)), 1)
        return self.warmup(position) * rate
