"""Two ranks under `torchrun`, on Gloo. two_ranks.py is what they run."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from runs import json_lines, weights_of
from test_update import build, gradients_of, random_batch

pytestmark = pytest.mark.skipif(os.name == "nt", reason="on Windows, SIGTERM kills a rank outright")

# Rank 1 is killed, and after the restart it comes only once rank 0 is looking for it.
RESTARTED = """
import os, pathlib, sys, time
from harken.training.ranks import join_ranks

rank, restarts = (int(os.environ[name]) for name in ("RANK", "TORCHELASTIC_RESTART_COUNT"))
folder = pathlib.Path(sys.argv[1])
(folder / f"began-{rank}-{restarts}").touch()
if rank and restarts:
    while not (folder / "began-0-1").exists():
        time.sleep(0.1)
    time.sleep(2)
with join_ranks() as ranks:
    if rank and not restarts:
        os._exit(1)
    (folder / f"sum-{rank}").write_text(str(ranks.sum(rank + 1)))
"""


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *arguments]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True, timeout=600)


@pytest.fixture(scope="module")
def folder(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(Path(__file__).with_name("two_ranks.py"), manifest, folder)
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return [json_lines(folder / f"found-{rank}.json")[0] for rank in (0, 1)]


def test_two_ranks_give_the_gradient_of_one_on_the_joined_batch(folder):
    model, update = build()
    model.eval()
    joined = random_batch(7)
    assert len({part.labels for part in joined.split(2)}) == 2
    update.gradients([joined], joined.labels)
    for rank in (0, 1):
        gradients = torch.load(folder / f"gradients-{rank}.pt")
        torch.testing.assert_close(gradients, 3 * [gradients_of(model)], atol=1e-4, rtol=1e-4)
    assert "batches now go in 2 parts" in (folder / "log-1").read_text(encoding="utf-8")


def test_ranks_with_3_and_5_batches_finish(folder, found):
    assert [len(set(rank["loads"][:10])) for rank in found] == [3, 5]
    assert json_lines(folder / "uneven/log.jsonl")[-1]["step"] == 10


def test_a_nan_on_one_rank_is_skipped_by_all_and_named_once(folder, found):
    logs = "".join((folder / f"log-{rank}").read_text(encoding="utf-8") for rank in (0, 1))
    assert logs.count("non-finite") == 1
    assert f"non-finite loss, so a step was skipped: {found[1]['loads'][1]};" in logs
    assert all(weight.isfinite().all() for weight in weights_of(folder / "uneven").values())


def test_a_signal_to_one_rank_stops_all_and_they_resume_exactly(folder, found):
    assert [rank["signal"] for rank in found] == [signal.SIGTERM] * 2
    assert "resuming at step 3" in (folder / "log-0").read_text(encoding="utf-8")
    weights = weights_of(folder / "resumed"), weights_of(folder / "unbroken")
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_ranks_find_each_other_again_after_a_restart(tmp_path):
    (tmp_path / "ranks.py").write_text(RESTARTED, encoding="utf-8")
    torchrun("--max-restarts=1", tmp_path / "ranks.py", tmp_path)
    assert [path.read_text(encoding="utf-8") for path in tmp_path.glob("sum-*")] == ["[3.0]"] * 2


def test_a_refusal_ends_every_rank(found):
    assert "another recipe" in found[0]["refusal"] and "rank 0 cannot go on" in found[1]["refusal"]
