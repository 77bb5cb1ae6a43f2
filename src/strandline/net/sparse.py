"""A local copy of a remote file that holds only the byte ranges that were asked for."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from strandline.errors import SourceError
from strandline.net.limits import concurrently

HEADER_BYTES = 32 << 10
"""What the first request asks for. It holds the whole header of a usual COG."""

SMALL_BYTES = 256 << 10
"""A file up to this size comes sooner in one request than as a header and then its tiles."""

_NEAR_BYTES = 16 << 10
_LONGEST_REQUEST = 4 << 20


class BrokenRangesError(SourceError):
    """A file has changed since its first range was read, or its server no longer gives ranges."""


class SparseFile:
    """A file at `path` of the remote one's size, with holes where nothing has been fetched.

    `read` returns a range of the version that is at `path` so far, or raises BrokenRangesError.
    """

    def __init__(
        self, path: Path, size: int, read: Callable[[range], bytes | bytearray], connections: int
    ) -> None:
        self.path, self.size = path, size
        self._read, self._connections = read, connections
        self._held = [range(path.stat().st_size)]
        self._header = self._held
        self._lock = threading.Lock()
        with path.open("r+b") as file:
            file.truncate(size)

    def read(self, offset: int, length: int) -> bytes:
        """Return some bytes. If they must be fetched, those that follow come too."""
        if offset >= self.size:
            return b""
        if any(self._missing([range(offset, offset + length)])):
            self.fetch([range(offset, offset + max(length, HEADER_BYTES))])
            self._header = self._held
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def fetch(self, ranges: Iterable[range]) -> None:
        """Fill these ranges, with near ones joined and several requests at once."""
        with self._lock:
            requests = [
                span[start : start + _LONGEST_REQUEST]
                for span in _joined(self._missing(ranges), are_near=_are_near)
                for start in range(0, len(span), _LONGEST_REQUEST)
            ]
            concurrently(self._fill, requests, self._connections)
            self._held = _joined([*self._held, *requests])

    def forget(self) -> None:
        """Free the disk of all but the header: what `read` gave, and any tags added at the end."""
        with self._lock, self.path.open("r+b") as file:
            end, kept = file.seek(0, 2), {}
            for span in (*self._header, range(self.size, end)):
                file.seek(span.start)
                kept[span.start] = file.read(len(span))
            file.truncate(0)
            file.truncate(end)
            for offset, content in kept.items():
                file.seek(offset)
                file.write(content)
            self._held = self._header

    def _fill(self, span: range) -> None:
        content = memoryview(self._read(span))
        with self.path.open("r+b") as file:
            # What is held stays as it is: the header may have been given a catalogue's tags.
            for hole in self._missing([span]):
                file.seek(hole.start)
                file.write(content[hole.start - span.start : hole.stop - span.start])

    def _missing(self, ranges: Iterable[range]) -> Iterator[range]:
        """The parts of these ranges that lie in the file and are not held, in order."""
        held, at = self._held, 0
        for span in _joined(ranges):
            start, stop = max(span.start, 0), min(span.stop, self.size)
            while start < stop:
                while at < len(held) and held[at].stop <= start:
                    at += 1
                following = held[at] if at < len(held) else range(stop, stop)
                if start < following.start:
                    yield range(start, min(stop, following.start))
                start = following.stop


def _are_near(one: range, other: range) -> bool:
    """Whether the bytes between two ranges cost less than a further request."""
    return other.start - one.stop <= max(_NEAR_BYTES, len(other) // 8)


def _joined(
    ranges: Iterable[range], are_near: Callable[[range, range], bool] | None = None
) -> list[range]:
    """Sort ranges, and join those that touch or are near."""
    joined: list[range] = []
    for span in sorted(filter(None, ranges), key=lambda span: span.start):
        if joined and (span.start <= joined[-1].stop or (are_near and are_near(joined[-1], span))):
            last = joined.pop()
            span = range(last.start, max(last.stop, span.stop))
        joined.append(span)
    return joined
