"""An Icechunk repository in a folder or an S3 bucket, and its sessions as stores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import icechunk
from zarr.abc.store import RangeByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from strandline.errors import StoreError
from strandline.store.base import Entry, Extent, Lock, Store
from strandline.store.bucket import Bucket
from strandline.store.credentials import Supplier, fetch_credentials, supplier_for
from strandline.tasks.slots import Slot

BRANCH = "main"
CAN_REINDEX = hasattr(icechunk.Session, "reindex_array")
"""Whether chunks can change their index without being written again: from Icechunk 2."""

if "ICECHUNK_LOG" not in os.environ:
    # It warns that commits to a folder must not race, and ours are made under a lock.
    icechunk.set_logs_filter("error")

_suppliers: dict[str, Supplier] = {}
"""By URL. Icechunk pickles its callback, which therefore cannot hold a supplier."""


class Repository:
    """The repository in a folder of a store."""

    def __init__(self, home: Store, folder: str) -> None:
        self.home, self.folder = home, folder

    def create(self) -> None:
        """Start an empty repository, in place of whatever is in its folder."""
        self.home.delete([entry.key for entry in self.home.list(self.folder)])
        # Every Icechunk reads and writes format 1, so machines need not share a Python.
        options: dict[str, Any] = {"spec_version": 1} if CAN_REINDEX else {}
        with self.explained("create"):
            self._opened = icechunk.Repository.create(self._storage(), **options)

    def snapshot(self, snapshot_id: str | None = None) -> SessionStore:
        """Open a snapshot for reading: by default, the branch's latest."""
        with self.explained("read"):
            snapshot_id = snapshot_id or self._opened.lookup_branch(BRANCH)
            return SessionStore(self, self._opened.readonly_session(snapshot_id=snapshot_id))

    def draft(self) -> SessionStore:
        """Begin changes to the branch, which no reader sees until they are committed."""
        with self.explained("write"):
            return SessionStore(self, self._opened.writable_session(BRANCH))

    def labels(self) -> set[str]:
        """The tags and the branches that its users have made."""
        with self.explained("read"):
            return self._opened.list_tags() | (self._opened.list_branches() - {BRANCH})

    def expire(self, age: timedelta) -> int:
        """Delete the untagged snapshots that were replaced longer ago than `age`; count them."""
        with self.explained("expire the snapshots of"):
            cutoff = datetime.now(UTC) - age
            history = self._opened.ancestry(branch=BRANCH)
            # The first of these was still the latest at the cutoff. The last is the empty one.
            old = [each.written_at for each in history if each.written_at <= cutoff]
            if len(old) <= 2:
                return 0
            self._opened.expire_snapshots(old[0])
            return self._opened.garbage_collect(old[0]).snapshots_deleted

    @contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        """Turn Icechunk's errors into ours."""
        lead = f"Cannot {verb} {self.home.href(self.folder)}"
        try:
            yield
        except icechunk.ConflictError:
            raise StoreError(f"{lead}: another program has committed to it. Run again.") from None
        except icechunk.IcechunkError as error:
            # Never quoted from a bucket: a service's reply can hold a token.
            said = " ".join(str(error).partition("context:")[0].split()).lstrip("x| ")
            why = "Icechunk's request failed" if isinstance(self.home, Bucket) else said
            raise StoreError(f"{lead}: {why}. Check the store, and your rights there.") from None

    @cached_property
    def _opened(self) -> icechunk.Repository:
        return icechunk.Repository.open(self._storage())

    def _storage(self) -> icechunk.Storage:
        href = self.home.href(self.folder)
        if not isinstance(self.home, Bucket):
            return icechunk.local_filesystem_storage(href)
        bucket, _, prefix = href.removeprefix("s3://").partition("/")
        endpoint, region = self.home.s3_place()
        login: dict[str, Any] = {"from_env": True}
        if supplier := supplier_for(href):
            _suppliers[href] = supplier
            login = {"get_credentials": partial(_credentials, href)}
        return icechunk.s3_storage(
            bucket=bucket,
            prefix=prefix,
            region=region,
            endpoint_url=endpoint or None,
            allow_http=endpoint.startswith("http://"),
            force_path_style=bool(endpoint),
            **login,
        )


def _credentials(href: str) -> icechunk.S3StaticCredentials:
    keys = fetch_credentials(_suppliers[href])
    # Keys that are due at once are asked for again each time, but must last for the request.
    expiry = keys.expires_at and max(keys.expires_at, datetime.now(UTC) + timedelta(seconds=30))
    return icechunk.S3StaticCredentials(
        keys.access_key_id, keys.secret_access_key, keys.token, expiry
    )


class SessionStore(Store):
    """A session's Zarr documents and chunks, under the keys they would have as plain files."""

    def __init__(self, repository: Repository, session: icechunk.Session) -> None:
        self.repository, self._session, self._zarr = repository, session, session.store
        self._home, self._lead = repository.home, f"{repository.folder}/"
        self.requests_at_once = min(self._home.requests_at_once, 4)  # A shard is copied in memory.
        self.snapshot_id = session.snapshot_id

    def commit(self, message: str) -> None:
        with self.repository.explained("commit to"):
            self._session.commit(message)

    def clear(self) -> None:
        with self.repository.explained("write"):
            sync(self._zarr.clear())

    def reindex(self, array: str, origins: Mapping[int, int]) -> None:
        """Give each index of an array's first axis the chunks of its origin, and others none."""

        def by(places: Mapping[int, int], index: Sequence[int]) -> Sequence[int] | None:
            return [places[index[0]], *index[1:]] if index[0] in places else None

        targets = {origin: target for target, origin in origins.items()}
        session: Any = self._session  # Icechunk 1 lacks the method.
        with self.repository.explained("write"):
            # It takes plain functions only.
            session.reindex_array(f"/{array}", lambda i: by(targets, i), lambda i: by(origins, i))

    def href(self, key: str) -> str:
        return self._home.href(key)

    def exists(self) -> bool:
        return True

    def list(self, prefix: str = "") -> list[Entry]:
        async def entries(keys: Iterable[str]) -> Sequence[Entry]:
            return [await self._entry(key) for key in keys]

        with self.repository.explained("list"):
            keys = (self._lead + key for key in collect_aiterator(self._zarr.list()))
            return sorted(sync(entries([key for key in keys if key.startswith(prefix)])))

    def stat(self, key: str) -> Entry | None:
        with self.repository.explained("read"):
            is_there = sync(self._zarr.exists(key.removeprefix(self._lead)))
            return sync(self._entry(key)) if is_there else None

    def get(self, key: str) -> bytes | None:
        return self._get(key, None)

    def read(self, key: str, offset: int, size: int) -> bytes:
        return self._get(key, RangeByteRequest(offset, offset + size)) or b""

    def write(self, key: str, parts: Sequence[bytes | Extent]) -> None:
        content = default_buffer_prototype().buffer.from_bytes(b"".join(map(_bytes_of, parts)))
        with self.repository.explained("write"):
            sync(self._zarr.set(key.removeprefix(self._lead), content))

    def copy(self, source_key: str, target_key: str) -> None:
        self.put(target_key, self.get(source_key) or b"")

    def move(self, source_key: str, target_key: str) -> None:
        self.copy(source_key, target_key)
        self.delete([source_key])

    def delete(self, keys: Iterable[str]) -> None:
        """Remove chunks, or with its zarr.json a whole array."""
        with self.repository.explained("write"):
            for key in keys:
                sync(self._zarr.delete(key.removeprefix(self._lead)))

    def check_writable(self, prefix: str) -> None:
        self._home.check_writable(prefix)

    def lock(self, name: str) -> AbstractContextManager[Lock]:
        return self._home.lock(name)

    def slot(self, name: str) -> Slot:
        return self._home.slot(name)

    def scratch_root(self) -> Path:
        return self._home.scratch_root()

    async def _entry(self, key: str) -> Entry:
        size = await self._zarr.getsize(key.removeprefix(self._lead))
        return Entry(key, size, self.snapshot_id, 0.0)

    def _get(self, key: str, span: RangeByteRequest | None) -> bytes | None:
        with self.repository.explained("read"):
            try:
                inner = key.removeprefix(self._lead)
                found = sync(self._zarr.get(inner, default_buffer_prototype(), span))
            except icechunk.IcechunkError as error:
                # A chunk's file is lost, which its readers report as damage.
                said = str(error)
                if "fetch_chunk" in said and ("not found" in said or "NoSuchKey" in said):
                    return None
                raise
        return None if found is None else found.to_bytes()


def _bytes_of(part: bytes | Extent) -> bytes:
    if not isinstance(part, Extent):
        return part
    with part.path.open("rb") as file:
        file.seek(part.offset)
        return file.read(part.size)
