"""A store in a local folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from strandline.errors import StoreError
from strandline.scratch import scratch_folder
from strandline.store.base import Entry, Extent, Store
from strandline.store.concatenate import concatenate


class Folder(Store):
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
            with scratch_folder(self.scratch_root()) as scratch:
                draft = scratch / "draft"
                concatenate(parts, draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
        except OSError as error:
            raise StoreError(f"Cannot write {target}: {error.strerror}.") from error

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(key).parents[:-1]:
                    (self.root / folder).rmdir()

    def lock(self, name: str) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self.root / ".locks" / name)

    def scratch_root(self) -> Path:
        return self.root  # So that a draft can be renamed into place.


def _walk(folder: str, lead: str, ancestors: tuple[str, ...]) -> Iterator[Entry]:
    with os.scandir(folder) as children:
        for child in children:
            if child.name.startswith("."):
                continue
            try:
                if not child.is_dir():
                    stat = child.stat()
                    version = f"{stat.st_size}-{stat.st_mtime_ns}"
                    yield Entry(lead + child.name, stat.st_size, version, stat.st_mtime)
                elif (real := os.path.realpath(child.path)) not in ancestors:
                    yield from _walk(child.path, f"{lead}{child.name}/", (*ancestors, real))
            except FileNotFoundError:
                continue  # A dangling link, or deleted since the folder was read.


