"""WeNet's recipes at a small size, and a few minutes of training its model on AN4."""

import random
import time
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from wenet_checkpoints import aishell_options, filter_banks, new_checkpoint

from harken.corpora import read_split
from harken.training.optimizers import Muon

RATE, BINS, BATCH = 16000, 40, 16
ENCODER = {"output_size": 64, "attention_heads": 2, "linear_units": 128, "num_blocks": 3}
DECODER = {"attention_heads": 2, "linear_units": 128, "num_blocks": 1, "r_num_blocks": 1}


def small_options(checkout: Path, **changes) -> dict:
    for name, sizes in (("encoder_conf", ENCODER), ("decoder_conf", DECODER)):
        changes[name] = sizes | changes.get(name, {})
    return aishell_options(checkout, **changes)


def train(checkout: Path, folder: Path, an4: Path, minutes: float) -> None:
    utterances = read_split(an4, "train")
    words = sorted({word for utterance in utterances for word in utterance.txt.split()})
    examples = [
        (
            filter_banks(u.clip.read(RATE), BINS),
            torch.tensor([3 + words.index(w) for w in u.txt.split()]),
        )
        for u in utterances
    ]
    calm = {"dropout_rate": 0.0, "positional_dropout_rate": 0.0}
    options = small_options(
        checkout,
        encoder_conf=calm | {"attention_dropout_rate": 0.0},
        tokenizer_conf={"split_with_space": True},
        model_conf={"ctc_weight": 0.6},
    )
    frames = torch.cat([features for features, _ in examples])
    model = new_checkpoint(checkout, folder, options, words, frames).train()
    hidden = [w for name, w in model.named_parameters() if "coders" in name and w.ndim == 2]
    others = [weight for weight in model.parameters() if weight not in set(hidden)]
    muon = Muon([{"params": [weight]} for weight in hidden], 0.1, torch.float32)
    optimizers, started = [torch.optim.AdamW(others, fused=True), muon], time.process_time()
    for step, batch in enumerate(_batches(examples), start=1):
        if (left := 1 - (time.process_time() - started) / (60 * minutes)) <= 0:
            break
        loss = model(batch, torch.device("cpu"))["loss"]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), options["grad_clip"])
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = 5e-3 * min(step / 60, 1.5 * left, 1)
            optimizer.step()
            optimizer.zero_grad()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    torch.save(model.state_dict(), folder / "final.pt")


def _batches(examples: list):
    while True:
        examples.sort(key=lambda pair: len(pair[0]) * random.uniform(0.9, 1.1))
        for first in random.sample(range(0, len(examples), BATCH), len(examples) // BATCH):
            features, labels = zip(*examples[first : first + BATCH], strict=True)
            yield {
                "feats": pad_sequence(features, True) + torch.randn(len(labels), 1, 1),
                "feats_lengths": torch.tensor(list(map(len, features))),
                "target": pad_sequence(labels, True, -1),
                "target_lengths": torch.tensor(list(map(len, labels))),
                "langs": None,
                "tasks": None,
            }
