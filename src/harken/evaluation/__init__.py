"""How well and how soon a recognizer hears transcribed audio, and where it fails."""

from harken.evaluation.latency import emission_delay
from harken.evaluation.scoring import Evaluation, evaluate

__all__ = ["Evaluation", "emission_delay", "evaluate"]
