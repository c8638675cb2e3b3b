"""What each rank runs in test_distributed.py. One start of `torchrun` serves all its tests."""

import copy
import json
import logging
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
from runs import tiny
from test_update import build, gradients_of, random_batch

from harken.data.dataset import SpeechDataset
from harken.errors import HarkenError, Interrupted
from harken.training import train as training
from harken.training.pools import ListedPools
from harken.training.ranks import join_ranks
from harken.training.update import Updater


def gradients(ranks, folder):
    model, _ = build()
    update = Updater(model.eval(), tiny("train.precision=fp32").train, ranks)
    update.freeze_encoder(False)
    own = random_batch(7).split(2)[ranks.index]
    labels, found, room = ranks.sum(own.labels)[0], [], 2 if ranks.index else 9

    def allocate(gradient):
        if len(gradient) > room:
            raise torch.OutOfMemoryError

    # The second pass sends as it goes. In the third, rank 1 alone runs out of memory.
    for batches in (own.split(2), own.split(2), [own]):
        update.gradients(batches, labels)
        found.append(copy.deepcopy(gradients_of(model)))
        model.zero_grad()
        model.encoder.front_norm.register_forward_hook(
            lambda _, __, x: x.register_hook(allocate) and None
        )
    torch.save(found, folder / f"gradients-{ranks.index}.pt")


def uneven(ranks, manifest, folder):
    """Rank 0 has 3 batches an epoch and rank 1 has 5, one of which is poisoned once."""
    deal, load, loads = ListedPools.__call__, SpeechDataset.__getitem__, []
    ListedPools.__call__ = lambda pools, _: (
        pools.examples[3:8] if ranks.index else pools.examples[:3]
    )

    def poison(dataset, plan):
        loaded = load(dataset, plan)
        loads.append(loaded.batch.keys[0][0])
        if ranks.index == 1 and len(loads) == 2:
            loaded.batch.samples[0, 50] = torch.nan
        return loaded

    SpeechDataset.__getitem__ = poison
    changes = "train.max_epochs=2", "train.validations=1", "train.batch_seconds=1"
    training.train(tiny(*changes, "train.freeze_steps=4"), manifest, manifest, folder / "uneven")
    ListedPools.__call__, SpeechDataset.__getitem__ = deal, load
    return loads


def stopped(ranks, manifest, folder):
    """Only rank 1 gets the signal."""
    recipe, load, loads = (
        tiny("train.max_steps=8", "train.validations=2"),
        SpeechDataset.__getitem__,
        [],
    )
    training.train(recipe, manifest, manifest, folder / "unbroken")

    def interrupt(dataset, plan):
        loads.append(plan)
        if ranks.index == 1 and len(loads) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return load(dataset, plan)

    SpeechDataset.__getitem__ = interrupt
    try:
        training.train(recipe, manifest, manifest, folder / "resumed")
    except Interrupted as stop:
        training.train(recipe, manifest, manifest, folder / "resumed")
        return stop.number


def refused(manifest, folder):
    try:
        training.train(tiny("train.max_steps=9"), manifest, manifest, folder / "unbroken")
    except HarkenError as error:
        return str(error)


if __name__ == "__main__":
    manifest, folder = map(Path, sys.argv[1:])
    with join_ranks() as ranks:
        logging.basicConfig(filename=folder / f"log-{ranks.index}", level=logging.INFO)
        training.join_ranks = lambda: nullcontext(ranks)
        gradients(ranks, folder)
        found = {
            "loads": uneven(ranks, manifest, folder),
            "signal": stopped(ranks, manifest, folder),
            "refusal": refused(manifest, folder),
        }
        (folder / f"found-{ranks.index}.json").write_text(json.dumps(found), encoding="utf-8")
