"""Applies changes to one table, inside a transaction that holds its lock."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from strandline.errors import DatabaseError, LayerError, StrandlineError
from strandline.layers import keys, records, regions, rejects, row_ids, schema
from strandline.layers.changes import TableChanges, wanted_indexes
from strandline.layers.listing import LayerListing, VectorFile, find_again, layers_key
from strandline.layers.merging import Merger
from strandline.layers.naming import ColumnNames
from strandline.layers.reading import FetchedFile, FileFetcher, error_message
from strandline.layers.records import FileRecord, TableState
from strandline.layers.removals import RemovalGuard
from strandline.layers.retyping import restoring_text
from strandline.layers.schema import FileRows
from strandline.settings import suggest
from strandline.store.database.batches import numbered
from strandline.store.database.schema import Geometry, Table, quote
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.core.context import Context
    from strandline.layers.product import Layer


@dataclass(slots=True)
class WriteSummary:
    """What one load did to a table, for the report."""

    files: int = 0
    added: int = 0
    deleted: int = 0
    changed: int = 0
    is_merged: bool = False
    """Whether rows were matched with stored ones by their key."""
    recorded: int = 0
    """The number of files whose rows were in the table already."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class TableWriter:
    """Writes one load to one table: its columns, rows, indexes and file records."""

    def __init__(
        self,
        product: str,
        layer: Layer,
        name: str,
        state: TableState,
        listing: LayerListing,
        context: Context,
    ) -> None:
        database = context.database
        self.product, self.layer, self.name, self.database = product, layer, name, database
        self.state, self.records, self.summary = state, dict(state.records), WriteSummary()
        self.settings = layer.row_fingerprint()
        self.known_settings = state.metadata.get("readings", {}) | {
            self.settings: layer.row_settings()
        }
        self.has_foreign_rows = state.has_foreign_rows
        self.before = database.describe(name)
        start = self.before or Table(name, {})
        self.table = replace(start, id=start.id or layer.id_column or "ogc_fid")
        self.id, self.geometry_column = str(self.table.id), schema.geometry_column(start, layer)
        self.names = ColumnNames(
            start.columns, (self.id, self.geometry_column), state.metadata.get("cut", {})
        )
        self.key = [self.names.column(name) for name in layer.key]
        self.next_id = 1
        self.location = listing.location
        self.listed = {file.href: file for file in listing.tables.get(name, [])}
        self.removals = RemovalGuard(layer, self.table, state, listing, context)

    def write(
        self, changes: TableChanges, fetched_files: Sequence[FetchedFile], fetcher: FileFetcher
    ) -> WriteSummary:
        """Apply the changes. A file that fails is noted in the summary.

        If an error is raised, nothing may be committed.
        """
        self.fetcher = fetcher
        if self.before and not (self.before.id and self.before.is_ours):
            self.database.alter(self.table)
            self.database.adopt(self.table)
        self.next_id = self.database.next_id(self.table) if self.before else 1
        self.next_id = max([self.next_id, *(each.last_id + 1 for each in self.records.values())])
        self.summary.failures += [each.error for each in fetched_files if each.error]
        if changes.only_records and self.summary.failures:
            # The next run would take a file that went unrecorded for a new one.
            raise LayerError(" ".join(self.summary.failures))
        for fetched in fetched_files:
            if not fetched.features and not fetched.error:
                self._record_only(fetched)
        is_spatial = bool(self.table.geometry) or any(
            each.features and each.features.is_spatial for each in fetched_files
        )
        batch = [pair for each in fetched_files if (pair := self._checked(each, is_spatial))]
        batch, refusals = self.removals.admit(batch, changes.vanished, fetched_files)
        self.summary.failures += refusals
        replaced = {each.load.replaces for each in (*fetched_files, *(pair[0] for pair in batch))}
        unlisted = [each for each in changes.vanished if each not in replaced]
        gone, staying = (unlisted, []) if changes.prunes else ([], unlisted)
        if changes.takes_over and not self.summary.failures:
            self.removals.require_takeover(batch, staying)
        elif gone and not self.summary.failures:
            self.removals.require_pruning(batch, gone)
        self._replace_all_that_can_be(batch, gone, changes.takes_over)
        if self.summary.files and self.key and self.key != self.state.metadata.get("key"):
            self.removals.require_key(self.key, self.records)
        if self.database.exists(self.name):
            self._index()
            if config := self.layer.after_load():
                config.apply(self.database, self.name)
            self._save()
        return self.summary

    def _record_only(self, fetched: FetchedFile) -> None:
        """Record a file whose rows are in the table already."""
        file, old = fetched.file, fetched.load.replaces
        record = (
            self.records.pop(old.href)
            if old
            else FileRecord("", "", "", "", self.settings, 0, 0, 0)
        )
        self.records[file.href] = replace(
            record, href=file.href, name=file.name, version=file.version, digest=fetched.digest
        )
        self.summary.recorded += 1

    def _checked(
        self, fetched: FetchedFile, is_spatial: bool
    ) -> tuple[FetchedFile, FileRows] | None:
        """A file's rows under the table's column names, or None if it has none or fails."""
        if not fetched.features:
            return None
        try:
            if is_spatial and not (fetched.features.is_spatial or self.layer.geometry_type):
                raise LayerError(
                    f"{fetched.file.name}: no coordinates were found among its columns, and "
                    f"{self.name} has a geometry. Set 'x' and 'y', or 'wkt', or leave the file out "
                    "with 'match'. For a table with no geometry, set 'geometry_type: none'."
                )
            rows = FileRows(
                fetched.features, self.names.of(fetched.file.name, fetched.features.columns)
            )
            if self.key:
                keys.check_keys(
                    rows, replace(self.table, geometry=Geometry(self.geometry_column)), self.key
                )
        except LayerError as error:
            self.summary.failures.append(str(error))
            return None
        return fetched, rows

    def _replace_all_that_can_be(
        self, batch: list[tuple[FetchedFile, FileRows]], gone: list[FileRecord], takes_over: bool
    ) -> None:
        """Load all files together or, if the database refuses that, each by itself."""
        failures = self.summary.failures
        if not (takes_over and failures):
            error = self._attempt(batch, [] if failures else gone, takes_over)
            if error and (takes_over or len(batch) < 2):
                failures.append(
                    error_message(batch[0][0].file, error) if len(batch) == 1 else str(error)
                )
            elif error:
                for pair in batch:
                    if error := self._attempt([pair], [], False):
                        failures.append(error_message(pair[0].file, error))
        if failures and takes_over:
            kept = f"{self.name} keeps its rows until every file can be loaded."
            raise LayerError(" ".join([*failures, kept]))
        if failures and gone:
            # A file that fails may be what takes their place.
            self.summary.notes.append("the rows of vanished files stay until every file loads.")

    def _attempt(
        self, batch: list[tuple[FetchedFile, FileRows]], gone: list[FileRecord], takes_over: bool
    ) -> StrandlineError | None:
        """Run `_replace` in a savepoint. On an error, undo it and return the error."""
        saved = (
            self.table,
            dict(self.records),
            replace(self.summary, notes=list(self.summary.notes)),
        )
        try:
            with self.database.transaction():
                self._replace(batch, gone, takes_over)
        except StrandlineError as error:
            self.table, self.records, self.summary = saved
            return error
        return None

    def _replace(
        self, batch: list[tuple[FetchedFile, FileRows]], gone: list[FileRecord], takes_over: bool
    ) -> None:
        """Delete the rows of replaced and `gone` files, and insert those of the batch."""
        leaving = gone + [each.load.replaces for each, _ in batch if each.load.replaces]
        if not batch and not leaving:
            return
        for record in leaving:
            del self.records[record.href]
        exists = self.database.exists(self.name)
        is_mirror = self.layer.effective_mode == "overwrite"
        is_emptied = takes_over or (is_mirror and not self.records)
        incoming = [rows for _, rows in batch]
        is_reread = not self.records and any(r.settings != self.settings for r in leaving)
        # Of two files of one region, the later replaces the earlier, so they go in turn.
        named = self._regions(incoming)
        if self.key and exists and not is_emptied and len(named) == len(set(named)):
            self._merge(batch, leaving, is_reread)
            return
        if exists and is_emptied:
            self.summary.deleted += self.database.delete(self.name)
            self.records.clear()
        else:
            self._delete(leaving)
        if batch:
            if exists and is_reread and not is_emptied:
                self._retype(incoming)
            self._fit_columns(incoming, exists, is_emptied)
            self._insert(
                [(each, self._with_file_text(each.file, each.digest, rows)) for each, rows in batch]
            )
        self.has_foreign_rows &= not takes_over

    def _regions(self, incoming: list[FileRows]) -> list[str]:
        found = (regions.region_of(rows, self.layer.region_column) for rows in incoming)
        return [region for region in found if region is not None]

    def _delete(self, leaving: list[FileRecord]) -> None:
        for record in (each for each in leaving if each.row_count):
            for where in row_ids.conditions(self.id, record):
                self.summary.deleted += self.database.delete(self.name, where)

    def _merge(
        self, batch: list[tuple[FetchedFile, FileRows]], leaving: list[FileRecord], is_reread: bool
    ) -> None:
        """Merge the batch by key, and delete those of the `leaving` files' rows that none has."""
        earlier, first = list(self.records), self.next_id
        dropped = np.concatenate([row_ids.NONE, *map(row_ids.of, leaving)])
        merger = self._match(batch, leaving, is_reread) if batch else None
        ousted = merger.doubles if merger else row_ids.NONE
        if merger:
            kept = merger.ids[merger.ids != 0]
            for region in self._regions([rows for _, rows in batch]):
                column = str(self.layer.region_column)
                ids = regions.ids_in(self.database, self.table, column, region)
                ousted = np.union1d(ousted, ids[~np.isin(ids, kept)])
            taken = np.concatenate([kept, ousted])
            filled = [self.records[href] for href in earlier if self.records[href].row_count]
            self._disown(earlier, np.sort(taken[~np.isin(taken, dropped)]))
            self._note_displaced(filled)
            dropped = dropped[~np.isin(dropped, taken)]
        # The rows that a region's later file has displaced are stale, and must not come back.
        if not self.layer.region_column:
            dropped = self._restore_keys(earlier, dropped[dropped != 0])
        # These go first, since a new row may have their value in a unique column.
        for where in row_ids.in_pieces(self.id, np.concatenate([dropped, ousted])):
            self.summary.deleted += self.database.delete(self.name, where)
        self.summary.is_merged = True
        loaded = [self._record(each, rows) for each, rows in batch]
        if not merger:
            return
        merger.write()
        for record in loaded:
            ids = merger.ids[record.first_id - first : record.last_id + 1 - first]
            self.records[record.href] = row_ids.with_ids(record, ids, int(np.count_nonzero(ids)))
        self.summary.added += merger.added
        self.summary.changed += merger.changed
        self.summary.deleted -= merger.returned
        if repeats := int((merger.ids == 0).sum()):
            self.summary.notes.append(f"{counted(repeats, 'row')} gave way to a later one.")

    def _match(
        self, batch: list[tuple[FetchedFile, FileRows]], leaving: list[FileRecord], is_reread: bool
    ) -> Merger | None:
        """Fit the columns to the batch, and match its rows, if it has any, with stored ones."""
        database, incoming, former = self.database, [rows for _, rows in batch], None
        with ExitStack() as stack:
            if is_reread and schema.must_be_emptied(database, self.table, incoming, self.layer):
                if set(self.key) <= self.table.columns.keys():
                    former = stack.enter_context(
                        keys.noted_ids(database, self.table, self.key, leaving)
                    )
                self._delete(leaving)
                self._retype(incoming)
            self._fit_columns(incoming, True, False)
            if not any(rows.features.count for rows in incoming):
                return None
            database.index(self.name, self.key)
            files = [self._with_file_text(each.file, each.digest, rows) for each, rows in batch]
            merger = Merger(database, self.table, self.key, files, self.next_id)
            merger.match(former=former)
        return merger

    def _disown(self, hrefs: list[str], taken: row_ids.Ids) -> None:
        """Take ids, which are sorted, out of the records of the files that had them."""
        for record in (self.records[href] for href in hrefs if len(taken)):
            low, high = np.searchsorted(taken, [record.first_id, record.last_id + 1])
            if record.row_count and (record.packed_ids or low < high):
                ids = row_ids.of(record)
                is_taken = taken[np.searchsorted(taken, ids) % len(taken)] == ids
                if count := int(is_taken.sum()):
                    ids[is_taken] = 0
                    left = record.row_count - count
                    self.records[record.href] = row_ids.with_ids(record, ids, left)

    def _retype(self, incoming: list[FileRows]) -> None:
        """Undo a column's widening to text, once new settings have every file read again."""
        old = self.table
        declared = {self.names.column(name) for name in self.layer.types}
        new = schema.narrowed(self.database, old, incoming, declared)
        if new != old:
            self._try_altering(new)

    def _try_altering(self, new: Table) -> bool:
        try:
            with self.database.transaction():
                self.database.alter(new)
        except DatabaseError:
            self.summary.notes.append("old columns and types stay, since something uses them.")
            return False
        self.summary.notes += schema.differences(self.table, new)
        self.table = new
        return True

    def _fit_columns(self, incoming: list[FileRows], exists: bool, is_emptied: bool) -> None:
        """Create the table, or alter its columns, to hold the incoming rows."""
        database, old = self.database, self.table
        if not exists:
            self.table = schema.fitted(database, old, incoming, self.layer)
            database.create(self.table)
            return
        # A feed that is empty today says nothing of its columns.
        is_refitted = is_emptied and any(rows.features.count for rows in incoming)
        if is_refitted and self._try_altering(schema.fitted(database, old, incoming, self.layer)):
            return
        self.table = schema.widened(database, old, incoming, self.layer)
        stored = [each for each in self.records.values() if each.row_count]
        with restoring_text(database, old, self.table, stored, self._reread) as unread:
            database.alter(self.table)
        self.summary.notes += schema.differences(old, self.table)
        if unread:
            keys.check_dates(incoming, old, self.key)
            self.summary.notes.append(
                f"{some_of(unread)} cannot be read again, so the text is made from stored values."
            )

    def _reread(self, record: FileRecord, verbatim: Collection[str] = ()) -> FileRows:
        """Read a recorded file again, with the settings that it was loaded with."""
        if record.settings not in self.known_settings:
            raise LayerError(f"the settings of {record.name} are not known.")
        source, file = self.fetcher.source, self.listed.get(record.href)
        if file is None:
            source, file = find_again(record.href, source)
            file = replace(file, layer=self.state.metadata.get("file_layer"))
        layer = self.layer.with_row_settings(self.known_settings[record.settings])
        fetcher = FileFetcher(layer, source, self.fetcher.scratch, self.fetcher.threads)
        features = fetcher.read(file, record.digest, verbatim)
        return FileRows(features, self.names.of(file.name, features.columns))

    def _with_file_text(self, file: VectorFile, digest: str, rows: FileRows) -> FileRows:
        """The rows with the file's own text in text columns, where 1.50 or NA had been parsed."""
        kinds = self.table.columns
        lossy = {name for name in rows.features.parsed if kinds.get(rows.names[name]) == "text"}
        return replace(rows, features=self.fetcher.read(file, digest, lossy)) if lossy else rows

    def _record(self, fetched: FetchedFile, rows: FileRows) -> FileRecord:
        """Record a file that is being loaded, and reserve an id for each of its rows."""
        file, count, first = fetched.file, rows.features.count, self.next_id
        about = file.href, file.name, file.version, fetched.digest, self.settings
        record = self.records[file.href] = FileRecord(*about, first, first + count - 1, count)
        self.summary.notes += rows.features.notes
        if rows.features.skipped:
            rejects.keep(self.database, self.name, record, rows.features.rejects())
        self.next_id += count
        self.summary.files += 1
        return record

    def _insert(self, batch: list[tuple[FetchedFile, FileRows]]) -> None:
        first = self.next_id
        streams: list[Iterator[pa.RecordBatch]] = []
        for fetched, rows in batch:
            start = self._record(fetched, rows).first_id
            streams.append(numbered(rows.batches(self.table), self.id, start))
        if self.layer.region_column:
            filled = [record for record in self.records.values() if record.row_count]
            for fetched, rows in batch:
                self._upsert_region(self.layer.region_column, self.records[fetched.file.href], rows)
            self._recount()
            self._note_displaced(filled)
        else:
            self.summary.added += self.database.insert(self.table, chain.from_iterable(streams))
        if self.key and self.next_id > first:
            self.database.finish(self.name)
            self.database.index(self.name, self.key)
            if superseded := keys.supersede(self.database, self.table, self.key, first):
                table = self.database.quoted(self.name)
                kept = f"SELECT count(*) FROM {table} WHERE {quote(self.id)} >= :first"
                repeats = self.next_id - first - self.database.value(kept, first=first)
                self.summary.deleted += superseded - repeats  # Those were never in the table.
                self.summary.notes.append(f"{counted(superseded, 'row')} gave way to a later one.")
                self._recount()

    def _note_displaced(self, filled: list[FileRecord]) -> None:
        displaced = [each.name for each in filled if not self.records[each.href].row_count]
        if displaced and self.layer.region_column:
            self.summary.notes.append(
                f"the rows of {some_of(displaced)} gave way to another file of their region."
            )

    def _upsert_region(self, column: str, record: FileRecord, rows: FileRows) -> None:
        """Put a file's rows in place of its region's, and of any others with its keys.

        Those go first, since the table may have a unique constraint on the key, as VEDA's have.
        """
        database, table = self.database, self.table
        if not rows.features.count:
            return
        if (region := regions.region_of(rows, column)) is not None:
            self.summary.deleted += regions.delete_rows(database, self.name, column, region)
        self.summary.deleted += regions.delete_keys(database, table, self.key, rows.batches(table))
        self.summary.added += self._insert_new_keys(record, rows)

    def _insert_new_keys(self, record: FileRecord, rows: FileRows) -> int:
        """Insert a file's last row of each key that the table lacks, and return how many."""

        def batches() -> Iterator[pa.RecordBatch]:
            return numbered(rows.batches(self.table), self.id, record.first_id)

        absent = keys.rows_with_new_keys(self.database, self.table, self.key, batches)
        return self.database.insert(self.table, absent)

    def _recount(self) -> None:
        for record in [each for each in self.records.values() if each.row_count]:
            found = row_ids.count(self.database, self.name, self.id, record)
            self.records[record.href] = replace(record, row_count=found)

    def _restore_keys(self, hrefs: list[str], dropped: row_ids.Ids) -> row_ids.Ids:
        """Hand each dropped row to the latest listed file that has its key. Returns the rest."""
        if not set(self.key) <= self.table.columns.keys():
            return dropped
        for record in sorted(map(self.records.__getitem__, hrefs), key=lambda each: -each.first_id):
            file = self.listed.get(record.href)
            is_current = file and (file.version, self.settings) == (record.version, record.settings)
            if len(dropped) and file and is_current and _has_superseded_rows(record):
                rows = self._with_file_text(file, record.digest, self._reread(record))
                merged = Merger(self.database, self.table, self.key, [rows], 1)
                merged.match(only=dropped)
                merged.write()
                if count := int(np.count_nonzero(merged.ids)):
                    ids = np.where(merged.ids, merged.ids, row_ids.of(record))
                    self.records[file.href] = row_ids.with_ids(
                        record, ids, record.row_count + count
                    )
                    self.summary.changed += merged.changed
                    dropped = dropped[~np.isin(dropped, merged.ids)]
        return dropped

    def _index(self) -> None:
        for declared in wanted_indexes(self.layer):
            columns = [self.names.column(name) for name in declared]
            if declared == (self.id,) or not self.table.columns:
                continue
            for column in columns:
                if column not in self.table.columns:
                    hint = suggest(column, self.table.columns)
                    raise LayerError(f"{self.name} has no column '{column}' to index. {hint}")
            self.database.index(self.name, columns)

    def _save(self) -> None:
        records.save(self.database, self.name, self.state, self.records)
        if self.summary.deleted or self.summary.is_merged:
            rejects.forget_stale(self.database, self.name)
        metadata = {
            "layer": self.product,
            "id": self.id,
            # A key holds from when rows were first written under it.
            "key": self.key if self.summary.files else self.state.metadata.get("key", self.key),
            "place": self.location and self.location.to_json(),
            "readings": {
                each.settings: self.known_settings[each.settings]
                for each in self.records.values()
                if each.settings in self.known_settings
            },
            "has_packed_ids": any(each.packed_ids for each in self.records.values()),
            "has_foreign_rows": self.has_foreign_rows,
            "cut": {
                name: whole for name, whole in self.names.cut.items() if name in self.table.columns
            },
        }
        # The lack of a claim cannot tell this, since 0.1.0 wrote none.
        if getattr(self.layer.source, "is_of_load", False) and (
            self.before is None or self.state.metadata.get("is_of_load")
        ):
            metadata["is_of_load"] = True
        if self.layer.takes_every_layer:
            parts = [file for file in self.listed.values() if file.layer]
            was = self.state.metadata.get("file_layer")
            metadata["file_layer"] = parts[0].layer if parts else was
            # So that a plan need not open, or download, a file that has not changed.
            metadata["layers"] = {layers_key(file): file.layers for file in parts}
        self.database.annotate(self.name, metadata)


def _has_superseded_rows(record: FileRecord) -> bool:
    """Whether an upsert has replaced some of a file's rows."""
    return not record.is_untraced and record.row_count <= record.last_id - record.first_id
