"""The compiled inner loops. They release the interpreter lock, so plain threads run them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# NaN marks a gap, so the compiler may not assume it away.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk for later runs."""
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def step(function: F) -> F:
    """A part of a kernel, compiled into it. Keep it in the kernel's file, which dates the cache."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
