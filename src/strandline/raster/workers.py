"""The threads that read and paint, shared by all the mosaics being made at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    readers: ThreadPoolExecutor
    painters: ThreadPoolExecutor
    batches: threading.Semaphore
    """Held for each block of source pixels in memory, which bounds how far reading runs ahead."""


@contextmanager
def workers(threads: int | None = None) -> Iterator[Workers]:
    count = threads or usable_cores()
    readers, painters = ThreadPoolExecutor(count, "read"), ThreadPoolExecutor(count, "paint")
    try:
        yield Workers(readers, painters, threading.Semaphore(count + 2))
    finally:
        for pool in (painters, readers):
            pool.shutdown(cancel_futures=True)


def when_all_done(futures: Sequence[Future[Any]], action: Callable[[], object]) -> None:
    """Call `action` once, as soon as the last of the futures has ended in any way."""
    left, lock = len(futures) + 1, threading.Lock()

    def count_down(_: object) -> None:
        nonlocal left
        with lock:
            left -= 1
            is_last = not left
        if is_last:
            action()

    for future in futures:
        future.add_done_callback(count_down)
    count_down(None)
