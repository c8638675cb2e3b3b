"""Train speech recognisers and serve them live."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harken.api import load
    from harken.errors import HarkenError
    from harken.losses.transducer import transducer_loss
    from harken.runtime.options import DecodingOptions
    from harken.runtime.recognizer import Recognizer
    from harken.runtime.result import Result, Segment
    from harken.runtime.stream import Stream
    from harken.runtime.words import Word

__all__ = [
    "DecodingOptions",
    "HarkenError",
    "Recognizer",
    "Result",
    "Segment",
    "Stream",
    "Word",
    "load",
    "transducer_loss",
]

# Or ONNX Runtime reports each model that it loads to its makers, with a lasting id for the machine.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `import harken` is instant and needs no PyTorch.
_MODULES = {
    "DecodingOptions": "runtime.options",
    "HarkenError": "errors",
    "Recognizer": "runtime.recognizer",
    "Result": "runtime.result",
    "Segment": "runtime.result",
    "Stream": "runtime.stream",
    "Word": "runtime.words",
    "load": "api",
    "transducer_loss": "losses.transducer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harken' has no attribute '{name}'")
    return getattr(import_module(f"harken.{_MODULES[name]}"), name)
