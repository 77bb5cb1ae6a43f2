"""The threads that read and paint, shared by all the mosaics being made at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

READ_AHEAD = 56 << 20


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class ReadAheadLimit:
    """Bounds how far reading runs ahead of painting, in source values and in batches."""

    def __init__(self, threads: int) -> None:
        self._least, self._most = threads + 1, 4 * threads
        self._values = self._batches = 0
        self._changed = threading.Condition()

    def take(self, values: int) -> None:
        def has_room() -> bool:
            fits = self._values + values <= READ_AHEAD and self._batches < self._most
            return fits or self._batches < self._least

        with self._changed:
            self._changed.wait_for(has_room)
            self._values, self._batches = self._values + values, self._batches + 1

    def release(self, values: int, _: object) -> None:
        with self._changed:
            self._values, self._batches = self._values - values, self._batches - 1
            self._changed.notify_all()


@dataclass(frozen=True)
class Workers:
    """The pool that decodes scenes, the pool that paints tiles, and the limit between them."""

    readers: ThreadPoolExecutor
    painters: ThreadPoolExecutor
    read_ahead: ReadAheadLimit


@contextmanager
def workers(threads: int | None = None) -> Iterator[Workers]:
    """Start both pools, with `threads` each or one a core, and shut them down afterwards."""
    count = max(1, threads or usable_cores())
    # Once a block this large has been freed, glibc reuses smaller ones, such as tiles, in place of
    # asking the system for zeroed pages each time.
    np.empty(31 << 20, np.uint8)
    # A spare painter keeps the cores busy while another waits for the interpreter or for a read.
    spare = not threads and count > 1
    readers = ThreadPoolExecutor(count, "read")
    painters = ThreadPoolExecutor(count + spare, "paint")
    try:
        yield Workers(readers, painters, ReadAheadLimit(count))
    finally:
        for pool in (painters, readers):
            pool.shutdown(cancel_futures=True)


def all_of(futures: Sequence[Future[Any]], then: Callable[[], None] = lambda: None) -> Future[None]:
    """Return a future that ends when all these have, even by failing, and `then` has been called.

    It keeps none of them alive.
    """
    ended = Future[None]()
    left, lock = len(futures) + 1, threading.Lock()

    def count_down(_: object) -> None:
        nonlocal left
        with lock:
            left -= 1
            is_last = not left
        if is_last:
            try:
                then()
            except BaseException as error:
                ended.set_exception(error)
            else:
                ended.set_result(None)

    for future in futures:
        future.add_done_callback(count_down)
    count_down(None)
    return ended
