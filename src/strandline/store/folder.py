"""A store in a local folder."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from strandline.errors import StoreError
from strandline.store.base import LOCKS, Entry, Extent, Lock, Store
from strandline.store.concatenate import concatenate
from strandline.tasks.locks import file_lock
from strandline.tasks.scratch import draft_file
from strandline.tasks.slots import FileSlot, Slot


class Folder(Store):
    """A store whose keys are paths below `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def href(self, key: str) -> str:
        return os.path.normpath(f"{self.root}/{key}")

    def exists(self) -> bool:
        return self.root.exists()

    def list(self, prefix: str = "") -> list[Entry]:
        start = self.root / prefix
        if not start.is_dir():
            return []
        lead = f"{prefix.strip('/')}/" if prefix else ""
        try:
            return sorted(_walk(str(start), lead, (os.path.realpath(start),)))
        except OSError as error:
            raise StoreError(f"Cannot list {error.filename}: {error.strerror}.") from error

    def stat(self, key: str) -> Entry | None:
        file = self.root / key
        return _entry(key, file.stat()) if file.is_file() else None

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def read(self, key: str, offset: int, size: int) -> bytes:
        with (self.root / key).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def write(self, key: str, parts: Sequence[bytes | Extent]) -> None:
        target = self.root / key
        try:
            with draft_file(self.scratch_root()) as draft:
                concatenate(parts, draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
        except OSError as error:
            raise StoreError(f"Cannot write {target}: {error.strerror}.") from error

    def copy(self, source_key: str, target_key: str) -> None:
        """Copy by a hard link where possible: files are only ever replaced, never edited."""
        source, target = self.root / source_key, self.root / target_key
        try:
            size = source.stat().st_size
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot copy {source} to {target}: {error.strerror}.") from error
        try:
            os.link(source, target)
        except OSError:  # The target is there already, or the filesystem has no links.
            self.write(target_key, [Extent(source, 0, size)])

    def move(self, source_key: str, target_key: str) -> None:
        source, target = self.root / source_key, self.root / target_key
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
        except OSError as error:
            raise StoreError(f"Cannot move {source} to {target}: {error.strerror}.") from error
        self._remove_empty_folders(source_key)

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)
            self._remove_empty_folders(key)

    def check_writable(self, prefix: str) -> None:
        for wanted in (self.root / prefix, self.scratch_root()):
            try:
                nearest = next(folder for folder in (wanted, *wanted.parents) if folder.exists())
                tempfile.TemporaryFile(prefix=".", dir=nearest).close()
            except OSError as error:
                raise StoreError(f"Cannot write under {wanted}: {error.strerror}.") from error

    @contextmanager
    def lock(self, name: str) -> Iterator[Lock]:
        with file_lock(self.root / LOCKS / name):
            yield _FileLock()

    def slot(self, name: str) -> Slot:
        return FileSlot(self.root / LOCKS / name)

    def scratch_root(self) -> Path:
        return self.root  # So that a draft can be renamed into place.

    def _remove_empty_folders(self, key: str) -> None:
        with suppress(OSError):
            for folder in Path(key).parents[:-1]:
                (self.root / folder).rmdir()


class _FileLock:
    def check(self) -> None:
        """Nothing to check: the system holds the lock for as long as the process lives."""


def _entry(key: str, stat: os.stat_result) -> Entry:
    return Entry(key, stat.st_size, f"{stat.st_size}-{stat.st_mtime_ns}", stat.st_mtime)


def _walk(folder: str, lead: str, ancestors: tuple[str, ...]) -> Iterator[Entry]:
    with os.scandir(folder) as children:
        for child in children:
            if child.name.startswith("."):
                continue
            try:
                if not child.is_dir():
                    yield _entry(lead + child.name, child.stat())
                elif (real := os.path.realpath(child.path)) not in ancestors:
                    yield from _walk(child.path, f"{lead}{child.name}/", (*ancestors, real))
            except FileNotFoundError:
                continue  # A dangling link, or deleted since the folder was read.
