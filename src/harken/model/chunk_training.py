"""Which context each training batch sees."""

from typing import Literal

import torch
from pydantic import PositiveInt

from harken.nn.masks import Chunking
from harken.settings import Settings


class ChunkConfig(Settings):
    mode: Literal["dynamic", "static", "full"] = "dynamic"
    frames: PositiveInt = 25
    """The largest dynamic chunk, or the static one."""
    fewest_frames: PositiveInt = 1
    """The smallest dynamic chunk."""

    def draw(self, batch_frames: int) -> Chunking:
        """Dynamic chunks: half of the batches see everything, the rest a random context."""
        if self.mode == "static":
            return Chunking.of(self.frames)
        if self.mode == "full" or torch.rand(()) < 0.5:
            return Chunking.of()
        size = torch.randint(min(self.fewest_frames, self.frames), self.frames + 1, ())
        return Chunking(size, torch.randint(batch_frames + 1, ()))
