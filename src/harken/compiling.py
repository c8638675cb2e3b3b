"""Numba's decorator, with a cache that cannot go stale and is quick to read."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

int64 = cast(Callable[[Any], int], np.int64)
"""For arguments: Numba compiles a function again for each width, and for each constant."""


class _QuickCache(FunctionCache):
    """Numba first loads all that its compiler knows: a quarter of the time to the first text.

    Compiled code needs only its memory manager, and the compiler loads the rest if it has to run.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return FunctionCache.load_overload(self, sig, target_context)
        finally:
            del target_context.refresh


def kernel[Function: Callable[..., Any]](
    *callees: Callable[..., Any], allocates: bool = False
) -> Callable[[Function], Function]:
    """For a function that Python calls. Unless it makes arrays, it counts no references.

    Numba watches only the kernel's own file. `callees` names a function of each other file whose
    code is compiled into it, and a digest of those files becomes part of its name in the cache.
    """

    def decorate(function: Function) -> Function:
        own: Callable[..., Any] = function
        files = [Path(inspect.getfile(inspect.unwrap(f))) for f in (own, *callees)]
        sources = b"".join(file.read_bytes() for file in files if file.is_file())
        function.__qualname__ += f"_{zlib.crc32(sources):08x}"
        options: dict[str, Any] = {"nogil": True, "_nrt": allocates, "no_cfunc_wrapper": True}
        compiled = numba.njit(**options)(function)
        with suppress(RuntimeError):  # Neither the package's folder nor the user's is writable.
            compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
        return cast(Function, compiled)

    return decorate


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only kernels call. Having no way in from Python, it compiles sooner."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))
