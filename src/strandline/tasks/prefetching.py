"""Computes the next items of an iterator in a thread while the caller uses this one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetched(items: Iterable[T], depth: int = 1) -> Generator[T, None, None]:
    """Yield `items` in order, with up to `depth` computed ahead. A depth of 0 starts no thread.

    An error is raised where its item would have come. Closing the generator waits for the
    thread, so close it before whatever `items` reads from.
    """
    if not depth:
        yield from items
        return
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(list, islice(iterator, 1)) for _ in range(depth))
        while found := coming.popleft().result():
            coming.append(pool.submit(list, islice(iterator, 1)))
            yield found[0]


def map_ahead(function: Callable[[T], R], items: Iterable[T], depth: int = 1) -> Iterator[R]:
    """Yield `function(item)` for each item, computing the next `depth` in a thread.

    Unlike `prefetched`, this reads `items` in the caller's thread, so they may come from a
    database connection that the caller also uses.
    """
    iterator = iter(items)
    if len(firsts := list(islice(iterator, 2))) < 2:  # There is nothing to overlap with.
        yield from map(function, firsts)
        return
    with ThreadPoolExecutor(1) as pool:
        coming = deque([pool.submit(function, firsts.pop(0))])
        for item in chain([firsts.pop()], iterator):
            coming.append(pool.submit(function, item))
            if len(coming) > depth:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
