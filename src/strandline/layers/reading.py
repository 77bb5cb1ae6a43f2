"""Fetches, hashes and reads a layer's files, before the table is locked."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa

from strandline.errors import LayerError, explain
from strandline.formats.spool import Spool
from strandline.formats.vector.assembly import read_features
from strandline.formats.vector.features import FORMATS, FeatureSet
from strandline.layers.changes import PlannedLoad, TableChanges
from strandline.layers.listing import VectorFile
from strandline.layers.records import FileRecord
from strandline.tasks.interrupts import Pool

if TYPE_CHECKING:
    from strandline.layers.listing import LayerSource
    from strandline.layers.product import Layer

log = logging.getLogger(__name__)

_IN_MEMORY = 200 << 20
_LARGE = 32 << 20


@dataclass(frozen=True, slots=True)
class FetchedFile:
    """The result of fetching one file: its digest and its features, or an error."""

    load: PlannedLoad
    digest: str = ""
    features: FeatureSet | None = None
    """None if the file's rows are in the table already, or if there is an error."""
    error: str | None = None
    ends_mid_line: bool = False
    """Whether it is delimited text with no final line break, as a cut-off copy is."""

    @property
    def file(self) -> VectorFile:
        return self.load.file


class FileFetcher:
    """Fetches the files of one table and reads them into memory, or `scratch` once that is full."""

    def __init__(
        self, layer: Layer, source: LayerSource, scratch: Path, threads: int | None
    ) -> None:
        self.layer, self.source, self.scratch, self.threads = layer, source, scratch, threads
        self._fetched: dict[tuple[object, ...], FetchedFile] = {}
        self._lock = threading.Lock()
        self._one_large = threading.Lock()

    def fetch_all(self, changes: TableChanges) -> list[FetchedFile]:
        """Fetch and read the changed files in parallel. Results are cached by file."""
        unclaimed = list(changes.vanished)

        def fetched(load: PlannedLoad) -> FetchedFile:
            cache_key = (load, changes.only_records, len(changes.vanished))
            if cache_key not in self._fetched:
                try:
                    self._fetched[cache_key] = self._fetch(load, changes.only_records, unclaimed)
                except Exception as error:
                    log.debug("%s failed", load.file.href, exc_info=True)
                    self._fetched[cache_key] = FetchedFile(
                        load, error=error_message(load.file, error)
                    )
            return self._fetched[cache_key]

        pool = Pool(self.threads or min(os.cpu_count() or 1, 8))
        try:
            return list(pool.map(fetched, changes.loads))
        finally:
            pool.shutdown(cancel_futures=True)

    def read(self, file: VectorFile, digest: str, verbatim: Collection[str] = ()) -> FeatureSet:
        """Read a file again. Raises LayerError if its content no longer has this digest."""
        fetched = self._fetch(PlannedLoad(file, "", is_forced=True), False, [], verbatim)
        if fetched.digest != digest:
            raise LayerError(f"{file.name} changed while it was being read. Run again.")
        assert fetched.features is not None
        return fetched.features

    def _fetch(
        self,
        load: PlannedLoad,
        only_record: bool,
        unclaimed: list[FileRecord],
        verbatim: Collection[str] = (),
    ) -> FetchedFile:
        file, folder = load.file, self.scratch / os.urandom(8).hex()
        try:
            paths = file.fetch(self.source, folder / "fetched")
            path = file.main_path(paths)
            if file.size > _LARGE and not (load.replaces or unclaimed or only_record):
                with Pool(1) as pool:  # Nothing waits on what the content is.
                    hashed = pool.submit(_digest, paths)
                    features = self._read(file, path, folder / "rows", verbatim)
                    return FetchedFile(load, hashed.result(), features)
            digest = _digest(paths)
            if not load.replaces and (record := self._claim(file, digest, unclaimed)):
                is_forced = (
                    record.settings != self.layer.row_fingerprint() and not record.is_untraced
                )
                load = replace(load, replaces=record, is_forced=is_forced)
            is_same = load.replaces and load.replaces.digest == digest and not load.is_forced
            if only_record or is_same:
                return FetchedFile(load, digest)
            if load.replaces:
                check_traced(load.replaces, file, self.layer)
            features = self._read(file, path, folder / "rows", verbatim)
            is_open = load.replaces is not None and _ends_mid_line(path)
            return FetchedFile(load, digest, features, ends_mid_line=is_open)
        finally:
            shutil.rmtree(folder / "fetched", ignore_errors=True)

    def _claim(
        self, file: VectorFile, digest: str, unclaimed: list[FileRecord]
    ) -> FileRecord | None:
        """Take from `unclaimed` the record that this file had before it was moved, if any.

        Where rows outlive their files, the same content under another name is another delivery.
        """
        name = PurePosixPath(file.name).name
        with self._lock:
            for record in unclaimed:
                if record.digest == digest and (
                    self.layer.effective_mode == "overwrite"
                    or PurePosixPath(record.name).name == name
                ):
                    unclaimed.remove(record)
                    return record
        return None

    def _read(
        self, file: VectorFile, path: Path, folder: Path, verbatim: Collection[str]
    ) -> FeatureSet:
        folder.mkdir(parents=True)
        # A large file takes every core and its share of memory by itself.
        with self._one_large if file.size > _LARGE else threading.Lock():
            layer = (
                self.layer.model_copy(update={"layer": file.layer}) if file.layer else self.layer
            )
            features = read_features(path, file.name, layer, folder, verbatim)
        if pa.total_allocated_bytes() < _IN_MEMORY or any(folder.iterdir()) or not features.count:
            return features
        spool = Spool(folder, on_disk=True)
        for batch in features.batches():
            spool.add(batch)
        return replace(features, batches=spool.__iter__)


def check_traced(record: FileRecord, file: VectorFile, layer: Layer) -> None:
    """Refuse a changed file whose old rows could not be replaced."""
    if record.is_untraced and layer.effective_mode == "append":
        raise LayerError(
            f"{file.name} has changed, but was in the table before Strandline, so its old "
            "rows cannot be told from the others. Rename it to add its rows anyway, or "
            "state mode: overwrite to load the table anew."
        )


def error_message(file: VectorFile, error: BaseException) -> str:
    """An error's message, led by the file's name unless it already holds that."""
    message = explain(error)
    return message if PurePosixPath(file.name).name in message else f"{file.name}: {message}"


def _ends_mid_line(path: Path) -> bool:
    if FORMATS.get(path.suffix.lower()) != "delimited":
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2))  # A line break has two bytes in UTF-16.
        return not {*file.read()} & {*b"\r\n"}


def _digest(paths: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as content:
            whole.update(hashlib.file_digest(content, "sha256").digest())
    return whole.hexdigest()[:32]
