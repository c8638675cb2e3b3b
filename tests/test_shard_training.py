"""Training on prepared folders, and streaming their shards."""

import signal
import tarfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from media import tone, write_audio
from runs import tiny, weights_of

from harken.cli.demo import CORPUS
from harken.corpora.shards import read_shard, shard_lists
from harken.errors import HarkenError, Interrupted
from harken.manifest import read_manifest, write_manifest
from harken.model.run import Run
from harken.preparation.prepare import Preparation, prepare
from harken.text.normaliser import TextConfig
from harken.training import corpus, pools
from harken.training.ranks import Ranks
from harken.training.train import train

SHARDS, SAMPLED = 12, 3
STEPS = "train.max_steps=12", "train.validations=2", "train.shuffle_shards=2"


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """Shards of two utterances. Each has a Greek letter that no other has."""
    folder, utterances = tmp_path_factory.mktemp("sharded"), read_manifest(CORPUS / "train.jsonl")
    marked = [
        replace(u, txt=f"go {chr(0x3B1 + n % 17)}") for n, u in enumerate(utterances[: 2 * SHARDS])
    ]
    (folder / "source").mkdir()
    write_manifest(folder / "source/train.jsonl", marked)
    write_manifest(folder / "source/dev.jsonl", [replace(u, txt="go") for u in utterances[-2:]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harken.preparation.shards.UTTERANCES_A_SHARD", 2)
        prepare(folder / "source", folder / "out", Preparation(audio="shards"))
    return folder / "out"


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(corpus, "SAMPLED_SHARDS", SAMPLED)


def test_training_reads_few_shards_at_a_time_and_resumes_exactly(sharded, tmp_path, monkeypatch):
    read = []
    for module in (corpus, pools):
        monkeypatch.setattr(module, "read_shard", lambda tar: read.append(tar) or read_shard(tar))

    def stop(progress, status):
        if progress == 1 / 12:  # The dev shard, the sample, a pool, and at most the next.
            assert len(read) <= 1 + SAMPLED + 2 + 2
        if progress == 7 / 12:
            signal.raise_signal(signal.SIGINT)

    recipe = tiny(*STEPS, "units.kind=char")
    with pytest.raises(Interrupted):
        train(recipe, sharded, None, tmp_path / "resumed", stop)
    train(recipe, sharded, None, tmp_path / "resumed")
    train(recipe, sharded, None, tmp_path / "whole")
    weights = weights_of(tmp_path / "resumed"), weights_of(tmp_path / "whole")
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert {chr(0x3B1 + n) for n in range(17)} < set(Run.load(tmp_path / "whole").units.symbols)


def test_ranks_share_each_epoch_of_shards_and_pass_over_a_bad_one(sharded, tmp_path, caplog):
    recipe = tiny(*STEPS, "train.max_steps=1")
    train(recipe, sharded, None, tmp_path)
    shards = [*shard_lists(sharded)["train"][1:], tmp_path / "gone.tar"]
    listed, seen = corpus.Corpus([], [], shards, prepared=True), Counter()
    for rank in range(3):
        ranks = Ranks(torch.device("cpu"), rank, 3)
        pool = pools.ShardPools(listed, ranks, recipe.train, Run.load(tmp_path), tmp_path)
        seen.update(example.key for number in range(4) for example in pool(number))
    assert len(seen) == 2 * (SHARDS - 1) and set(seen.values()) == {2}
    assert caplog.text.count("gone.tar") == 2

    # A shard that prepare did not write is audited as it is read.
    with tarfile.open(tmp_path / "foreign.tar", "w") as tar:
        for key, samples in (("silent", np.zeros(16000)), ("heard", tone(16000))):
            (tmp_path / f"{key}.txt").write_text("go", encoding="utf-8")
            for file in (
                tmp_path / f"{key}.txt",
                write_audio(tmp_path / f"{key}.wav", samples, 16000),
            ):
                tar.add(file, file.name)
    foreign = corpus.Corpus([], [], [tmp_path / "foreign.tar"])
    pool = pools.ShardPools(
        foreign, Ranks(ranks.device), recipe.train, Run.load(tmp_path), tmp_path
    )
    assert {example.key for example in pool(0)} == {"heard"}
    assert (tmp_path / "skipped.txt").read_text(encoding="utf-8").startswith("silent: its loudest")


def test_prepared_data_is_not_audited_again_and_keeps_its_language(
    utterances, tmp_path, monkeypatch
):
    write_manifest(tmp_path / "list.jsonl", [replace(u, txt=f"{u.txt} 42") for u in utterances])
    prepare(tmp_path / "list.jsonl", tmp_path / "out", Preparation(text=TextConfig(language="de")))
    monkeypatch.setattr(corpus, "audit", None)
    train(tiny("train.max_steps=1"), tmp_path / "out", None, tmp_path / "run")
    units = Run.load(tmp_path / "run").units
    assert units.normaliser.language == "de" and "\u258142" in units.symbols
    with pytest.raises(HarkenError, match="prepare the data again with --verbatim"):
        train(tiny("text.verbatim=true"), tmp_path / "out", None, tmp_path / "verbatim")
