"""Carries out calls in this process, in several, or on a Dask cluster."""

import os
import re
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pickle import PicklingError

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

_DIED = "a worker died: finished runs are saved, so run the same command again, with --resume"


def carried_out[Outcome](calls: Sequence[Callable[[], Outcome]], jobs: int, cluster: str | None) -> Generator[Outcome]:
    """Each call's outcome as it finishes. Closing the generator stops the workers."""
    if cluster is not None:
        yield from _on_cluster(calls, cluster)
    elif min(jobs, len(calls)) > 1:
        yield from _in_processes(calls, min(jobs, len(calls)))
    else:
        yield from (call() for call in calls)


@contextmanager
def one_thread(uses_torch: bool) -> Iterator[None]:
    """With one thread, sums run in one order, so results do not depend on the number of jobs."""
    with ExitStack() as stack:
        if uses_torch:
            import torch  # only then, because it takes hundreds of megabytes in each worker

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


def _in_processes[Outcome](calls: Sequence[Callable[[], Outcome]], jobs: int) -> Iterator[Outcome]:
    # joblib replaces a worker that has grown by 300 MB. That returns memory, and needs no warning.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
    parallel = Parallel(
        jobs,
        backend="loky",
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        idle_worker_timeout=5,
        initializer=_end_with_parent,
        initargs=(os.getpid(), uuid.uuid4()),
    )
    try:
        yield from parallel(delayed(call)() for call in calls)
    except PicklingError as error:
        causes = re.findall(r"(?m)^[\w.]+Error: .*", str(error.__cause__))  # the cause comes as a traceback's text
        cause = causes[-1] if causes else str(error)
        raise ValueError(f"your code cannot be sent to a worker ({cause}): name it as file.py:name") from error
    except BrokenExecutor as error:
        if "un-serialize" not in str(error):
            raise ChildProcessError(_DIED) from error
        cause = str(error.__cause__).strip('"\n').splitlines()[-1]
        raise ValueError(f"a worker cannot load your code ({cause}): name it as file.py:name") from error


def _on_cluster[Outcome](calls: Sequence[Callable[[], Outcome]], address: str) -> Iterator[Outcome]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ValueError('a cluster needs Dask: run pip install ".[cluster]" in your clone of beamgym') from error
    with Client(address, timeout=10, set_as_default=False) as client:
        executor = client.get_executor(pure=False)
        try:
            yield from (future.result() for future in as_completed([executor.submit(call) for call in calls]))
        except KilledWorker as error:
            raise ChildProcessError(_DIED) from error


def _end_with_parent(parent: int, grid: uuid.UUID) -> None:
    """A parent that is killed outright cannot stop its workers.

    `grid` keeps joblib from reusing an earlier grid's workers, which may hold old versions of a user's modules.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()
