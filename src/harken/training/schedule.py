"""How far training has come, and the learning rate there."""

import math
from dataclasses import dataclass

from harken.training.recipe import TrainConfig

# Warm-up never takes more than this share of a short run.
MAX_WARMUP = 0.2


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
    closing_seconds: float = 0.0
    """Time kept back for the last validation and for averaging."""

    def progress(self, position: Position) -> float:
        """From 0 to 1."""
        config = self.config
        if config.max_steps:
            return position.step / config.max_steps
        shares = []
        if config.max_epochs:
            shares.append(position.utterances / self.epoch_utterances / config.max_epochs)
        if config.max_minutes:
            budget = 60 * config.max_minutes
            shares.append(position.seconds / max(budget - self.closing_seconds, budget / 2))
        return min(max(shares), 1.0)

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
