"""The run folder's model: its settings, units and final weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from harken.bundle import RUN_FILE, SPEC_FILE, ModelSpec, model_folder
from harken.errors import HarkenError
from harken.model.config import ModelConfig
from harken.model.head import graph_shapes
from harken.model.packed import PACKED_FILE, Packed
from harken.model.speech_model import SpeechModel
from harken.model.wav2vec2_model import Wav2Vec2Model
from harken.model.whisper_model import WhisperModel
from harken.runtime.options import DecodingOptions
from harken.settings import Settings
from harken.storage import adopt, atomically, read_versioned
from harken.text.units import Units

FORMAT_VERSION = 1
WEIGHTS_FILE = "model.safetensors"
DEV_FILE = "dev.jsonl"


class RunInfo(Settings):
    format_version: int = FORMAT_VERSION
    model: ModelConfig
    speakers: tuple[str, ...] = ()
    utterance_frames: int
    decoding: dict[str, bool | int | float | str]

    @classmethod
    def load(cls, folder: Path) -> Self:
        if ((folder := model_folder(folder)) / PACKED_FILE).is_file():
            return cls.parse(Packed.load(folder).run, folder / PACKED_FILE)
        if (folder / SPEC_FILE).is_file():
            raise HarkenError(f"{folder}: it was exported without --trainable; give its run")
        if not (folder / RUN_FILE).is_file():
            raise HarkenError(f"{folder}: not a training run: there is no {RUN_FILE} in it")
        return cls.parse(read_versioned(folder / RUN_FILE, FORMAT_VERSION), folder / RUN_FILE)


class Runnable(Protocol):
    """A run or a pretrained model: what a back end or an export is made from."""

    @property
    def model(self) -> SpeechModel | WhisperModel | Wav2Vec2Model: ...

    @property
    def units(self) -> Units: ...

    def spec(self) -> ModelSpec: ...


@dataclass
class Run:
    model: SpeechModel
    units: Units
    utterance_frames: int
    decoding: DecodingOptions

    @classmethod
    def untrained(cls, folder: Path) -> Self:
        """The run's settings and units, with random weights."""
        info, units = RunInfo.load(folder), Units.load(folder)
        model = SpeechModel(info.model, len(units), info.speakers).eval()
        decoding = DecodingOptions.parse(info.decoding, folder / RUN_FILE)
        return cls(model, units, info.utterance_frames, decoding)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """From a run, or from a folder that was exported as trainable."""
        folder = model_folder(folder)
        run, path = cls.untrained(folder), folder / WEIGHTS_FILE
        if (folder / PACKED_FILE).is_file():
            weights = Packed.load(folder).read(folder)
        elif path.exists():
            weights = load_weights(path)
        else:
            raise HarkenError(f"{folder}: training has not finished; run it again to resume")
        try:
            run.model.load_state_dict(weights)
        except RuntimeError:
            raise HarkenError(f"{path}: the weights do not fit {RUN_FILE}") from None
        return run

    def adopt_files(self, source: Path, folder: Path) -> None:
        """Copy in the files that its decoding options name, relative to `source`."""
        named = {option: getattr(self.decoding, option) for option in self.decoding.fused()}
        if not all(isinstance(name, str) for name in named.values()):
            raise HarkenError("decoding.hotwords: give the name of a file")
        copies = {option: adopt(source / name, folder) for option, name in named.items()}
        self.decoding = self.decoding.model_copy(update=copies)

    def info(self) -> RunInfo:
        return RunInfo(
            model=self.model.config,
            speakers=self.model.speakers,
            utterance_frames=self.utterance_frames,
            decoding=self.spec().decoding,
        )

    def save_settings(self, folder: Path) -> None:
        self.units.save(folder)
        with atomically(folder / RUN_FILE) as path:
            path.write_text(self.info().model_dump_json(indent=2), encoding="utf-8")

    def spec(self) -> ModelSpec:
        transducer = self.model.config.transducer
        return ModelSpec(
            encoder=self.model.encoder_spec(),
            graphs=graph_shapes(self.model.graphs()),
            utterance_frames=self.utterance_frames,
            monotonic=transducer is not None and transducer.monotonic,
            decoding=self.decoding.model_dump(exclude_defaults=True),
        )


def load_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise HarkenError(f"{path}: damaged weights ({error})") from None


def save_weights(path: Path, weights: dict[str, Tensor]) -> None:
    with atomically(path) as partial:
        # `save_file` would make it readable by its owner alone.
        partial.write_bytes(save({name: w.cpu().contiguous() for name, w in weights.items()}))
