"""Byte ranges of one version of an object in a bucket."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from strandline.errors import SourceError, StoreError
from strandline.net.sparse import HEADER_BYTES, BrokenRangesError, SparseFile

if TYPE_CHECKING:
    from strandline.store.bucket import Bucket

_CONNECTIONS = 8


def start_object(
    bucket: Bucket, key: str, size: int | None, version: str | None, target: Path
) -> SparseFile | None:
    """Save an object's start as `target`, and return a sparse file that fetches the rest.

    None if the object is not as listed or cannot be read so. A download then says why.
    """
    try:
        head, first = bucket.read_versioned(key, range(HEADER_BYTES))
    except StoreError:
        return None
    if size not in (None, first.size) or version not in (None, first.version):
        return None

    def read(span: range) -> bytes:
        from strandline.store.connection import MissingError

        try:
            content, entry = bucket.read_versioned(key, span)
        except StoreError as error:
            if not isinstance(error, MissingError) and getattr(error, "status", None) != 416:
                raise SourceError(str(error)) from None
        else:
            if (entry.version, entry.size, len(content)) == (first.version, first.size, len(span)):
                return content
        raise BrokenRangesError(f"{bucket.href(key)} changed while it was being read. Run again.")

    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(head)
    return SparseFile(target, first.size, read, _CONNECTIONS)
