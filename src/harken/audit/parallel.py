"""Spreads work over the cores, once there proves to be enough of it."""

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from time import monotonic

from harken.errors import HarkenError
from harken.progress import OnProgress

TRIAL_SECONDS = 0.25
# Starting the workers takes about half a second.
WORTHWHILE_SECONDS = 2.0
BATCH_SECONDS = 0.1
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc returns each file's arrays to the system, which costs a quarter of the time.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 26),
}


def parallel_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], status: str, on_progress: OnProgress
) -> list[Result]:
    results = []
    for result in _results(function, tasks):
        results.append(result)
        on_progress(len(results) / len(tasks), status)
    return results


def _results[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    started = monotonic()
    for done, task in enumerate(tasks, start=1):
        yield function(task)
        spent, left = monotonic() - started, len(tasks) - done
        if spent > TRIAL_SECONDS and left > 1 and left * spent / done > WORTHWHILE_SECONDS:
            yield from _in_workers(function, tasks[done:], round(BATCH_SECONDS * done / spent) or 1)
            return


def _in_workers[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], batch: int
) -> Iterator[Result]:
    # Unlike multiprocessing's, loky's workers are neither forks of a process with threads
    # nor a second run of the user's script.
    import loky

    workers = min(loky.cpu_count(), len(tasks))
    if workers == 1:
        yield from map(function, tasks)
        return
    pool = loky.ProcessPoolExecutor(workers, initializer=_leave_interrupts, env=WORKER_ENVIRONMENT)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for first in range(0, len(tasks), batch):
            pending.append(pool.submit(_run, function, tasks[first : first + batch]))
            if len(pending) > 64 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending[0].result()
            pending.popleft()
    except BrokenExecutor:
        raise HarkenError("a worker process died; the machine may be out of memory") from None
    finally:
        pool.shutdown(kill_workers=bool(pending))


def _run[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return [function(task) for task in tasks]


def _leave_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
