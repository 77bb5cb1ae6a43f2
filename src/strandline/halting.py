"""Lets threads that wait on the network stop when the run is interrupted."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_halt = threading.Event()


@contextmanager
def halted() -> Iterator[None]:
    """While this lasts, `sleep` raises in every thread."""
    _halt.set()
    try:
        yield
    finally:
        _halt.clear()


def sleep(seconds: float) -> None:
    """Wait, unless the run is being interrupted. With 0, only look."""
    if _halt.wait(seconds) if seconds else _halt.is_set():
        raise KeyboardInterrupt
