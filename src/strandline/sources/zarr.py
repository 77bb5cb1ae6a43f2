"""The arrays of a Zarr store of format 2 on a web server, read a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.net.addresses import shown
from strandline.net.limits import concurrently
from strandline.net.retry import DamagedDownloadError
from strandline.net.session import MAX_REPLY_BYTES, Request, Session, read_whole

Chunk = tuple[int, ...]

_ABSENT = (403, 404)
"""A bucket that cannot be listed answers 403 for a key that it lacks."""

_COMPRESSORS = ("blosc", "zlib", "gzip", "zstd", "lz4")
"""The metadata name the codec, and numcodecs has others, such as pickle, that run code."""

_MOST_VALUES = 1 << 28


class ZarrStore:
    """A store with consolidated metadata. `params` go with every request."""

    def __init__(self, session: Session, url: str, params: Mapping[str, str]) -> None:
        self.session, self.url, self._params = session, url.rstrip("/"), params
        metadata = session.json(self.request(".zmetadata", accept=()))["metadata"]
        names = [key.removesuffix("/.zarray") for key in metadata if key.endswith("/.zarray")]
        self.arrays = {
            name: ZarrArray(self, name, metadata[f"{name}/.zarray"], metadata[f"{name}/.zattrs"])
            for name in names
            if f"{name}/.zattrs" in metadata
        }

    def request(self, key: str, method: str = "GET", accept: Sequence[int] = _ABSENT) -> Request:
        return Request(f"{self.url}/{key}", method, self._params, accept=accept)


@dataclass(frozen=True)
class ZarrArray:
    """One array: its `.zarray`, and its attributes with xarray's names of its dimensions."""

    store: ZarrStore
    name: str
    metadata: dict[str, Any]
    attributes: dict[str, Any]

    @property
    def dimensions(self) -> list[str]:
        return list(self.attributes.get("_ARRAY_DIMENSIONS", ()))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(self.metadata["dtype"])
        return dtype

    @property
    def fill(self) -> Any:
        """The value of what was never written, or None. JSON spells NaN as text."""
        fill = self.metadata["fill_value"]
        return None if fill is None else self.dtype.type(fill)

    def chunks(self, spans: Sequence[range]) -> list[Chunk]:
        """The chunks that hold a range of each dimension."""
        pairs = zip(spans, self.metadata["chunks"], strict=True)
        return list(product(*(range(s.start // n, -(-s.stop // n)) for s, n in pairs)))

    def version(self, chunk: Chunk) -> str | None:
        """What changes when a chunk is written again; None if it is absent."""
        reply = self.store.session.call(self.store.request(self._key(chunk), "HEAD"), _drained)
        stamp = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
        return stamp if reply.is_success else None

    def read(self, spans: Sequence[range] | None = None) -> NDArray[Any]:
        """Read a range of each dimension, or everything, with several requests at once."""
        spans = spans or [range(length) for length in self.metadata["shape"]]
        self._check(spans)
        sizes = self.metadata["chunks"]
        values = np.empty([len(span) for span in spans], self.dtype.newbyteorder("="))

        def copy(chunk: Chunk) -> None:
            source, target = [], []
            for span, number, size in zip(spans, chunk, sizes, strict=True):
                start, stop = max(span.start, number * size), min(span.stop, (number + 1) * size)
                source.append(slice(start - number * size, stop - number * size))
                target.append(slice(start - span.start, stop - span.start))
            found = self.store.session.call(self.store.request(self._key(chunk)), self._decode)
            if found is None and self.fill is None:
                raise SourceError(f"{self} lacks the chunk {self._key(chunk)}. Run again later.")
            values[*target] = self.fill if found is None else found[*source]

        concurrently(copy, self.chunks(spans), self.store.session.connections)
        return values

    def __str__(self) -> str:
        return f"{shown(self.store.url)}/{self.name}"

    def _key(self, chunk: Chunk) -> str:
        separator = self.metadata.get("dimension_separator") or "."
        return f"{self.name}/{separator.join(map(str, chunk))}"

    def _check(self, spans: Sequence[range]) -> None:
        compressor = self.metadata["compressor"]
        is_known = not compressor or compressor["id"] in _COMPRESSORS
        if self.metadata.get("filters") or not is_known or self.dtype.kind not in "iuf":
            raise SourceError(
                f"{self} cannot be read. Only numbers can, with no filters, stored plain or with "
                f"{', '.join(_COMPRESSORS)}."
            )
        chunk_bytes = math.prod(self.metadata["chunks"]) * self.dtype.itemsize
        if math.prod(map(len, spans)) > _MOST_VALUES or chunk_bytes > MAX_REPLY_BYTES:
            raise SourceError(f"{self} is too large to read at once. Narrow it with 'bbox'.")

    def _decode(self, reply: httpx.Response) -> NDArray[Any] | None:
        import numcodecs

        if not reply.is_success:
            return None
        content, shape = read_whole(reply), self.metadata["chunks"]
        try:
            if compressor := self.metadata["compressor"]:
                content = numcodecs.get_codec(dict(compressor)).decode(content)
            return np.frombuffer(content, self.dtype).reshape(shape, order=self.metadata["order"])
        except Exception as error:  # Each codec has errors of its own.
            raise DamagedDownloadError(f"{shown(reply.url)} arrived damaged ({error}).") from None


def _drained(reply: httpx.Response) -> httpx.Response:
    """Read a reply to its end, which keeps the connection open."""
    read_whole(reply)
    return reply
