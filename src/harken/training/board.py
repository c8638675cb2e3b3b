"""What a run shows of itself: curves and pictures in TensorBoard, and a JSON log."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.image import imread
from torch.utils.tensorboard import SummaryWriter

from harken.inspection.outputs import Inspection
from harken.inspection.picture import draw
from harken.model.run import Run
from harken.storage import atomically

LOG_FILE = "log.jsonl"
BOARD_FOLDER = "tensorboard"


class Board:
    def __init__(self, folder: Path, step: int) -> None:
        self._log = folder / LOG_FILE
        # What a killed run wrote after its last checkpoint is hidden, as it is about to be redone.
        self._writer = SummaryWriter(folder / BOARD_FOLDER, purge_step=step + 1)

    def plot(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def show(self, inspection: Inspection, run: Run, step: int) -> None:
        picture = io.BytesIO()
        draw(inspection, run.units, run.model.encoder_spec().frame_seconds, picture)
        picture.seek(0)
        self._writer.add_image("alignment", imread(picture), step, dataformats="HWC")

    def log(self, records: Sequence[Mapping[str, Any]]) -> None:
        with atomically(self._log) as path:
            path.write_text("".join(json.dumps(r) + "\n" for r in records), encoding="utf-8")
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
