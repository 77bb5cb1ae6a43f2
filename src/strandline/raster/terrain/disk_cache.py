"""The parts of a remote DEM that were fetched, kept on disk for later scenes and runs."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from strandline.errors import SourceError
from strandline.tasks.scratch import scratch_folder, sweep

_ENDING = ".dem"


class DiskCache:
    """Files by name, within a size. The least recently used go first. Processes may share it."""

    def __init__(self, most_bytes: int) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = Path(os.environ.get("STRANDLINE_DEM_CACHE") or home / "strandline" / "dem")
        self._most_bytes = most_bytes
        sweep(self._folder)

    def path(self, name: str) -> Path:
        return self._folder / f"{name}{_ENDING}"

    def get(self, name: str, most_seconds: float = float("inf")) -> bytes | None:
        """Return a file's content, unless it is absent or was written longer ago than that."""
        path = self.path(name)
        with suppress(OSError):
            written = path.stat().st_mtime
            if time.time() - written < most_seconds:
                content = path.read_bytes()
                os.utime(path, (time.time(), written))
                return content
        return None

    def put(self, name: str, content: bytes) -> None:
        with self.scratch() as folder:
            (folder / name).write_bytes(content)
            self.take(name, folder / name)

    def take(self, name: str, file: Path) -> None:
        """Move a file in from a `scratch` folder, and make room for it."""
        file.replace(self.path(name))
        files = {}
        for path in self._folder.glob(f"*{_ENDING}"):
            with suppress(FileNotFoundError):
                files[path] = path.stat()
        total = sum(each.st_size for each in files.values())
        for path in sorted(files, key=lambda path: files[path].st_atime):
            if total > self._most_bytes:
                path.unlink(missing_ok=True)
                total -= files[path].st_size

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        try:
            with scratch_folder(self._folder) as folder:
                yield folder
        except OSError as error:
            raise SourceError(
                f"its cache in {self._folder} cannot be written ({error.strerror}). "
                "Set STRANDLINE_DEM_CACHE to another folder."
            ) from error
