"""Downloads that a listing had to make, kept so that the load need not make them again."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shutil import copyfileobj
from typing import IO

from strandline.sources.granule import Asset


class HeldContent:
    """Bytes in a temporary file that has no name, so that even a kill leaves nothing behind."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    @classmethod
    def of(cls, path: Path) -> HeldContent:
        held = cls()
        with path.open("rb") as file:
            copyfileobj(file, held.file)
        return held

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        with self._lock:
            self.file.seek(0)
            yield self.file

    def copy_to(self, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self.reading() as content, target.open("wb") as file:
            copyfileobj(content, file)
        return target


@dataclass(frozen=True, slots=True)
class HeldAsset(Asset):
    """A file whose content is at hand already."""

    content: HeldContent = field(compare=False, kw_only=True)
