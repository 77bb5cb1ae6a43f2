"""A store under a prefix of an S3, GCS or Azure bucket."""

from __future__ import annotations

import errno
import mimetypes
import posixpath
import tempfile
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from strandline.errors import StoreError
from strandline.store.base import LOCKS, Entry, Extent, Lock, Store
from strandline.store.connection import BucketConnection, ChangedError, MissingError, RefusedError
from strandline.store.lease import Lease
from strandline.tasks import interrupts, trial
from strandline.tasks.slots import Slot

if TYPE_CHECKING:
    from obstore import Attributes, GetOptions, ObjectMeta, PutMode, PutResult, UpdateVersion
    from obstore.store import ObjectStore

PART = 8 << 20
_MOST_PARTS = 10_000
_IN_FLIGHT = 48 << 20
_PIECE = 1 << 20


class Bucket(Store):
    """A store whose files are the objects below a prefix."""

    requests_at_once = 32

    def __init__(self, connection: BucketConnection, prefix: str) -> None:
        self._connection = connection
        self._lead = f"{prefix}/" if prefix else ""

    def parent(self) -> Bucket:
        """The store one level up, with the same credentials. A bucket is its own parent."""
        return Bucket(self._connection, posixpath.dirname(self._lead.rstrip("/")))

    def s3_place(self) -> tuple[str, str]:
        """The endpoint and the region, for a library that makes requests of its own."""
        return self._connection.s3_place()

    def href(self, key: str) -> str:
        return f"{self._connection.root}/{self._lead}{key}"

    def exists(self) -> bool:
        """Whether any object lies below the prefix, since a bucket has no folders."""
        first = self._connection.request(
            "list", self._lead, lambda client: next(iter(client.list(self._lead or None)), None)
        )
        return bool(first) or not self._lead

    def list(self, prefix: str = "") -> list[Entry]:
        start = self._lead + (f"{prefix.strip('/')}/" if prefix else "")
        listed = self._connection.request("list", start, lambda client: _objects(client, start))
        entries = [
            self._entry(meta)
            for meta in listed
            if meta["path"].startswith(start) and "/." not in f"/{meta['path'][len(start) :]}"
        ]
        # Consoles and mounts mark a folder with an empty object, "name/", which obstore lists as
        # "name". One with nothing below it differs from an empty file only in not being found.
        folders = {posixpath.dirname(entry.key) for entry in entries}
        empty = [entry.key for entry in entries if not entry.size and entry.key not in folders]
        files = {entry.key for entry in self.each(self.stat, filter(None, empty)) if entry}
        return sorted(entry for entry in entries if entry.size or entry.key in files)

    def stat(self, key: str) -> Entry | None:
        path = self._lead + key
        try:
            return self._entry(self._connection.request("read", path, lambda c: c.head(path)))
        except MissingError:
            return None

    def get(self, key: str) -> bytes | None:
        found = self.get_versioned(key)
        return found[0] if found else None

    def get_versioned(self, key: str) -> tuple[bytes, UpdateVersion] | None:
        """A file's content, and the version to give to `swap`."""
        path = self._lead + key

        def send(client: ObjectStore) -> tuple[bytes, UpdateVersion]:
            reply = client.get(path)
            version = _version(reply.meta)  # Reading the body uses the reply up.
            return bytes(reply.buffer()), version

        try:
            return self._connection.request("read", path, send)
        except MissingError:
            return None

    def read(self, key: str, offset: int, size: int) -> bytes:
        path = self._lead + key
        if not size:
            return b""
        try:
            return bytes(
                self._connection.request(
                    "read", path, lambda client: client.get_range(path, start=offset, length=size)
                )
            )
        except RefusedError as error:
            if error.status == 416:  # The range starts at or past the end.
                return b""
            raise

    def read_versioned(self, key: str, span: range) -> tuple[bytes, Entry]:
        """A range of a file, and the entry of the version that it came from."""
        path = self._lead + key

        def send(client: ObjectStore) -> tuple[bytes, Entry]:
            reply = client.get(path, options={"range": (span.start, span.stop)})
            entry = self._entry(reply.meta)  # Reading the body uses the reply up.
            return bytes(reply.buffer()), entry

        return self._connection.request("read", path, send)

    def download(self, key: str, target: Path) -> Entry:
        """Stream one version of a file to disk, and return its entry, or raise MissingError."""
        path = self._lead + key
        versions: list[ObjectMeta] = []

        def send(client: ObjectStore) -> None:
            options: GetOptions = {}
            if file.tell():
                options = {"range": {"offset": file.tell()}, "if_match": versions[0]["e_tag"]}
            reply = client.get(path, options=options)
            versions[:] = [reply.meta]
            file.writelines(trial.limited(reply.stream(_PIECE), reply.meta["size"]))

        with target.open("wb") as file:
            while True:
                before = file.tell()
                try:
                    self._connection.request("read", path, send)
                    return self._entry(versions[0])
                except RefusedError as error:
                    # obstore resumes a download only in its first three minutes.
                    if error.status or file.tell() == before:
                        raise

    def write(self, key: str, parts: Sequence[bytes | Extent]) -> None:
        path = self._lead + key
        total = sum(part.size if isinstance(part, Extent) else len(part) for part in parts)
        part_size, at_once = upload_shape(total)
        kind, _ = mimetypes.guess_type(key)
        attributes: Attributes = {"Content-Type": kind} if kind else {}

        def send(client: ObjectStore) -> None:
            with closing(_pieces(parts)) as pieces:
                client.put(
                    path,
                    pieces if total > part_size else b"".join(pieces),
                    attributes=attributes,
                    use_multipart=total > part_size,
                    chunk_size=part_size,
                    max_concurrency=at_once,
                )

        try:
            self._connection.request("write", path, send, slow=total > _PIECE)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}"
            raise StoreError(f"Cannot write {self.href(key)}: {cause}.") from error

    def swap(self, key: str, content: bytes, old: UpdateVersion | None) -> UpdateVersion | None:
        """Write a file only if its version is `old`, or if that is None, only if it is absent.

        Returns the new version, or None if the condition failed.
        """
        path = self._lead + key
        mode: PutMode = old or "create"
        try:
            new = self._connection.request("write", path, lambda c: c.put(path, content, mode=mode))
        except (ChangedError, MissingError):
            # A write whose reply was lost is sent again, and then fails against itself.
            found = self.get_versioned(key)
            return found[1] if found and found[0] == content else None
        return _version(new)

    def copy(self, source_key: str, target_key: str) -> None:
        if source_key != target_key:
            self._copy("copy", source_key, target_key)

    def move(self, source_key: str, target_key: str) -> None:
        if source_key != target_key:
            self._copy("move", source_key, target_key)
            self._delete(source_key)

    def delete(self, keys: Iterable[str]) -> None:
        self.each(self._delete, keys)

    def check_writable(self, prefix: str) -> None:
        key = posixpath.join(prefix, ".writable")
        self.put(key, b"")
        with suppress(StoreError):  # Who may only add files can still publish.
            self._delete(key)

    def lock(self, name: str) -> AbstractContextManager[Lock]:
        return Lease(self, f"{LOCKS}/{name}")

    def slot(self, name: str) -> Slot:
        return Lease(self, f"{LOCKS}/{name}")

    def scratch_root(self) -> Path:
        return Path(tempfile.gettempdir())

    def _copy(self, verb: str, source_key: str, target_key: str) -> None:
        source, target = self._lead + source_key, self._lead + target_key
        try:
            self._connection.request("write", target, lambda c: c.copy(source, target), slow=True)
        except MissingError:
            raise StoreError(f"Cannot {verb} {self.href(source_key)}: it is not there.") from None

    def _delete(self, key: str) -> None:
        path = self._lead + key
        with suppress(MissingError):
            self._connection.request("delete", path, lambda client: client.delete(path))

    def _entry(self, meta: ObjectMeta) -> Entry:
        modified = meta["last_modified"].timestamp()
        version = (meta["e_tag"] or f"{meta['size']}-{modified}").strip('"')
        return Entry(meta["path"].removeprefix(self._lead), meta["size"], version, modified)


def _objects(client: ObjectStore, prefix: str) -> Sequence[ObjectMeta]:
    """The objects below a prefix. A probe takes only the first few pages of them."""
    limits = trial.current()
    if limits is None or limits.whole_buckets:
        return client.list(prefix or None).collect()
    first = next(iter(client.list(prefix or None, chunk_size=trial.MOST_OBJECTS)), [])
    limits.is_cut_short |= len(first) == trial.MOST_OBJECTS
    return first


def _version(of: ObjectMeta | PutResult) -> UpdateVersion:
    """An object's version for conditional writes. GCS compares `version`, the others `e_tag`."""
    return {"e_tag": of["e_tag"] or "", "version": of["version"] or ""}


def upload_shape(total: int) -> tuple[int, int]:
    """The size of each part of an upload, and how many parts are in memory at once."""
    size = max(PART, -(-total // _MOST_PARTS))
    return size, max(1, _IN_FLIGHT // size)


def _pieces(parts: Sequence[bytes | Extent]) -> Generator[bytes]:
    with ExitStack() as stack:
        files: dict[Path, BinaryIO] = {}
        for part in parts:
            interrupts.check()
            if not isinstance(part, Extent):
                yield part
                continue
            if part.path not in files:
                files[part.path] = stack.enter_context(part.path.open("rb"))
            files[part.path].seek(part.offset)
            for left in range(part.size, 0, -_PIECE):
                interrupts.check()
                piece = files[part.path].read(min(left, _PIECE))
                if len(piece) < min(left, _PIECE):
                    raise OSError(errno.EIO, "it ends early", str(part.path))
                yield piece
