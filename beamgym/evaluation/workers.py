"""Carries out calls in this process, in several, or on a Dask cluster."""

import ctypes
import gc
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pickle import PicklingError

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

# Left to itself, glibc comes to keep freed arrays of up to 32 MB.
_RETURNING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "4000000", "MALLOC_TRIM_THRESHOLD_": "30000000"}


def carried_out[Outcome](calls: Sequence[Callable[[], Outcome]], jobs: int, cluster: str | None) -> Iterator[Outcome]:
    """Each call's outcome as it finishes. Closing the iterator stops the workers."""
    if cluster is None and min(jobs, len(calls)) <= 1:
        yield from (call() for call in calls)
        return
    with ExitStack() as stack:
        deaths: tuple[type[Exception], ...] = (BrokenExecutor,)
        if cluster is None:
            # With psutil, loky replaces a worker that has grown by 300 MB. That returns memory, and needs no warning.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
            threads = str(max(cpu_count() // jobs, 1))
            usual = {"OMP_NUM_THREADS": threads, "NUMBA_NUM_THREADS": threads, **_RETURNING_MEMORY}
            limits = {name: os.environ.get(name, value) for name, value in usual.items()}
            executor = ProcessPoolExecutor(
                min(jobs, len(calls)), initializer=_start_worker, initargs=(os.getpid(),), env=limits
            )
            stack.callback(executor.shutdown, kill_workers=True)
        else:
            try:
                from distributed import Client, KilledWorker
            except ImportError as error:
                raise ValueError(
                    'a cluster needs Dask: run pip install ".[cluster]" in your clone of beamgym'
                ) from error
            executor = stack.enter_context(Client(cluster, timeout=10, set_as_default=False)).get_executor(pure=False)
            deaths += (KilledWorker,)
        try:
            yield from (future.result() for future in as_completed([executor.submit(call) for call in calls]))
        except PicklingError as error:
            causes = re.findall(r"(?m)^[\w.]+Error: .*", str(error.__cause__))  # the cause comes as a traceback's text
            cause = causes[-1] if causes else str(error)
            raise ValueError(f"your code cannot be sent to a worker ({cause}): name it as file.py:name") from error
        except deaths as error:
            if "un-serialize" in str(error):
                cause = str(error.__cause__).strip('"\n').splitlines()[-1]
                raise ValueError(f"a worker cannot load your code ({cause}): name it as file.py:name") from error
            raise ChildProcessError(
                "a worker died: finished runs are saved, so run the same command again, with --resume"
            ) from error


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


def collect_seldom() -> None:
    """In a process of our own. Importing and compiling make many lasting objects, which each collection searches."""
    gc.set_threshold(50_000)


def return_memory() -> None:
    """glibc keeps what earlier runs freed, about 100 MB a process."""
    with suppress(AttributeError, OSError, TypeError):  # other C libraries lack this
        ctypes.CDLL(None).malloc_trim(0)


def _start_worker(parent: int) -> None:
    collect_seldom()
    _end_with_parent(parent)


def _end_with_parent(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()
