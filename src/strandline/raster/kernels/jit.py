"""Decorators for inner loops. These release the interpreter lock, so plain threads run them.

Kernels allocate nothing: their callers give them arrays to fill.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # NaN marks a gap, so the compiler may not assume it away; nor may it reorder sums.
    "fastmath": {"contract"},
    # Counting references to array views costs more than the arithmetic done on them.
    "_nrt": False,
}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads cached machine code without importing Numba's compiler, which is slow to load."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk for later runs."""
    compiled = numba.njit(**_OPTIONS)(function)
    # With no folder to write to, as for a container's user with no home, each run compiles.
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    # Kernels use no extensions of Numba, for which it would search every installed package.
    compiled._compilation_chain_init_hook = lambda: None
    return cast(F, compiled)


def step(function: F) -> F:
    """Inline a helper into kernels. Keep it in the kernel's file, which dates the cache."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
