"""`harken demo`"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.console import console, no_hints
from harken.cli.evaluate import evaluate
from harken.cli.export import export
from harken.cli.live import stream_live
from harken.cli.train import train

if TYPE_CHECKING:
    from harken.audio import Samples

CORPUS = Path(__file__).parents[1] / "demo_corpus"
RATE = 16000
PACKET = RATE // 10
# A short schedule, and the light augmentation that goes with one.
QUICK = (
    "train={max_minutes: 2, batch_seconds: 20, validations: 6, average: 2, weight_decay: 0.05}",
    "augment={time_warp: 0, join_share: 0, time_masks_per_second: 0.5, frequency_masks: 1}",
)

NEXT_STEPS = """
To do the same with your own recordings, put a .txt, .srt or .vtt file beside each, and run:
  harken prepare recordings/ --out data
  harken train finetune --train data --out runs/mine train.max_minutes=60
  harken export runs/mine --out models/mine
  harken evaluate data --model models/mine
  harken transcribe talk.mp3 --model models/mine
That recipe starts from Whisper's encoder. For a few commands, an4-u2 is far smaller."""


@no_hints()
def demo(folder: Path = Path("harken-demo"), /, *settings: str, recipe: str = "demo") -> None:
    """Train, export, score and stream a small model, on synthetic speech that comes with Harken.

    Parameters
    ----------
    folder
        Where the run and the model go. Steps that are done there are not repeated.
    settings
        Changes to the recipe, as section.key=value.
    recipe
        The recipe to train, such as an4-ctc, an4-u2, an4-rnnt or an4-las, cut to two minutes.
    """
    from harken.api import load
    from harken.manifest import read_manifest

    own_folder = folder if recipe == "demo" else folder / Path(recipe).stem
    run, model = own_folder / "run", own_folder / "model"
    settings = settings if recipe == "demo" else (*QUICK, *settings)
    console.rule("1. Train, on 19 minutes of synthetic commands in three voices")
    train(recipe, *settings, train=CORPUS, out=run)
    console.rule("2. Export")
    if model.exists():
        console.print(f"{model} is already exported")
    else:
        export(run, out=model)
    console.rule("3. Score held-out sentences (synthetic, same voices)")
    evaluate(CORPUS, model=[model])
    console.rule("4. Stream one of them in real time")
    utterance = max(read_manifest(CORPUS / "test.jsonl"), key=lambda u: len(u.txt))
    result = stream_live(load(model), _in_real_time(utterance.clip.read(RATE)))
    print(f"said:  {utterance.txt}\nheard: {result.text}")
    print(NEXT_STEPS)


def _in_real_time(samples: Samples) -> Iterator[tuple[Samples, int]]:
    for start in range(0, len(samples), PACKET):
        time.sleep(PACKET / RATE)
        yield samples[start : start + PACKET], RATE
