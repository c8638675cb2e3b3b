"""The processes of one run, as `torchrun` starts them. Without it there is one."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from harken.errors import HarkenError
from harken.model.torch_backend import best_device

# The first rank may spend hours on an audit. A rank that dies is noticed at once regardless.
PATIENCE = timedelta(days=2)
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    index: int = 0
    count: int = 1
    host_group: distributed.ProcessGroup | None = None
    """Small numbers travel between hosts on Gloo, so that nothing waits for a GPU."""

    @property
    def leads(self) -> bool:
        return self.index == 0

    def share[Value](self, items: Sequence[Value]) -> Sequence[Value]:
        return items[self.index :: self.count]

    def sum(self, *numbers: float) -> list[float]:
        if self.count == 1:
            return list(numbers)
        totals = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(totals, group=self.host_group)
        return totals.tolist()

    def gather[Value](self, value: Value) -> list[Value]:
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value, self.host_group)
        return values

    def on_leader(self, job: Callable[[], object]) -> None:
        """Only the first rank writes files. The others wait for it, and fail if it does."""
        try:
            if self.leads:
                job()
        except HarkenError, OSError:
            self.sum(1)
            raise
        if self.sum(0)[0]:
            raise HarkenError(f"rank {self.index} stops, because rank 0 cannot go on")


@contextmanager
def join_ranks() -> Iterator[Ranks]:
    device = best_device()
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or not distributed.is_torchelastic_launched():
        yield Ranks(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= (gpus := torch.cuda.device_count()):
            raise HarkenError(f"this machine has {gpus} GPUs; lower torchrun's --nproc-per-node")
        torch.cuda.set_device(device)
    nccl = device.type == "cuda" and distributed.is_nccl_available()
    store, index, count = next(distributed.rendezvous("env://"))  # type: ignore[attr-defined]
    store = _fresh_part(store, index, count)
    distributed.init_process_group(
        "nccl" if nccl else "gloo", store=store, rank=index, world_size=count
    )
    try:
        hosts = distributed.new_group(backend="gloo", timeout=PATIENCE)
        assert isinstance(hosts, distributed.ProcessGroup)  # Every rank is a member.
        ranks = Ranks(device, index, count, hosts)
        if not ranks.leads:
            logging.getLogger("harken").setLevel(logging.WARNING)
        yield ranks
    except RuntimeError as error:
        # Gloo reports a lost peer as a plain RuntimeError, from inside a backward pass too.
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        cause = str(error).splitlines()[0]
        raise HarkenError(f"another rank is lost; the last checkpoint stays ({cause})") from None
    finally:
        distributed.destroy_process_group()


def _fresh_part(store: Any, index: int, count: int) -> Any:
    """`torchrun` keeps its store over a restart, with the dead ranks' addresses in it.

    Its count of restarts can differ between machines, so the first rank names the attempt. The
    others each wait for that name under a key that has never been used.
    """
    attempt = own = uuid.uuid4().hex
    if index:
        store.set(f"asks/{index}", own)
        attempt = store.get(own).decode()
    store.add(f"{attempt}/joined", 1)
    while not index and store.add(f"{attempt}/joined", 0) < count:
        for other in range(1, count):
            store.set(store.get(f"asks/{other}").decode(), attempt)
        time.sleep(POLL_SECONDS)
    return distributed.PrefixStore(attempt, store)  # type: ignore[attr-defined]
