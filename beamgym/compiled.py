"""numba compilation with a cache that is safe, and threads for the kernels that release the GIL.

No kernel uses `prange`: forking after it hangs the child. A kernel uses other modules' constants and kernels
by their own names (`from keys import USER`, not `keys.USER`), so that its cache follows them.
"""

import functools
import os
import threading
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

THREADS = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_POOL_NAME = "beamgym-kernels"

type Kernel = Callable[..., Any]  # numba infers its own types, and converts numbers as it needs to
type Record = Any  # an entry of an array of `record`s, whose fields only numba knows


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile on first call, with exact floating-point arithmetic."""
    # numba watches only the function's own file. Its cache is named after the function, so what the file imports
    # goes into that name.
    imported = [_stamp(value, function.__module__) for value in function.__globals__.values()]
    function.__qualname__ += f"_{zlib.crc32(''.join(imported).encode()):x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}  # nothing calls them from C
    compiled = numba.njit(function, **options)
    if is_jitted(compiled):  # not under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no folder is writable: compile in each process
            compiled.enable_caching()
    return compiled


def fast_kernel(function: Kernel, **options: Any) -> Kernel:
    """A kernel whose sums may be reordered, so that its loops vectorise."""
    return kernel(function, fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}, **options)


def lean_kernel(function: Kernel, **options: Any) -> Kernel:
    """A kernel that makes no arrays, and so can skip the atomic reference counts on those that it passes around.

    `_nrt` is private to numba. It stays because a vector environment's step takes over twice as long without it.
    """
    return kernel(function, _nrt=False, **options)


def fast_lean_kernel(function: Kernel) -> Kernel:
    return fast_kernel(function, _nrt=False)


def fused_kernel(function: Kernel) -> Kernel:
    """A lean kernel whose sums keep their order, and whose multiplications may be fused with them."""
    return lean_kernel(function, fastmath={"contract"})


def inlined(function: Kernel) -> Kernel:
    """A helper that is compiled into its callers, without the cost of a call."""
    return lean_kernel(function, forceinline=True)


def fast_inlined(function: Kernel) -> Kernel:
    return fast_kernel(function, _nrt=False, forceinline=True)


@functools.cache  # numba recognises a dtype quickly only if it is the same object
def record(*fields: tuple[str, str]) -> np.dtype:
    """The dtype of a record with these names and types, whose fields kernels read as attributes."""
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


def threaded[Item, Output](work: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """`work` on each item, on as many threads as numba may use (`NUMBA_NUM_THREADS`)."""
    items = list(items)
    is_nested = threading.current_thread().name.startswith(_POOL_NAME)  # waiting for its own pool would hang it
    if is_nested or min(THREADS, len(items)) <= 1:
        return [work(item) for item in items]
    return list(_pool(os.getpid()).map(work, items))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has its own."""
    return ThreadPoolExecutor(THREADS, _POOL_NAME)


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _stamp(value: Any, home: str) -> str:
    """What a kernel of the module `home` would freeze of this global."""
    if is_jitted(value) and value.__module__ != home:
        function = value.py_func
        return _file_stamp(function.__code__.co_filename) + function.__qualname__
    if isinstance(value, np.ndarray):
        return f"{zlib.crc32(value.tobytes()):x}"
    if isinstance(value, tuple):
        return "".join(_stamp(entry, home) for entry in value)
    if isinstance(value, int | float | np.generic | np.dtype):
        return repr(value)
    return ""


@functools.cache
def _file_stamp(filename: str) -> str:
    return f"{zlib.crc32(Path(filename).read_bytes()):x}"


@inlined
def lowest_bit(bits: np.uint64) -> np.uint64:
    """The place of the lowest bit that is set, which is that bit's exponent as a float."""
    bit = bits & ~(bits - np.uint64(1))
    exponent = np.float64(bit).view(np.uint64) >> np.uint64(52)
    return exponent - np.uint64(1023)
