"""Decides which stored rows incoming files replace, and checks each removal with the guard."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from strandline.core import guard
from strandline.core.guard import Removal
from strandline.errors import StrandlineError
from strandline.layers import regions, row_ids
from strandline.layers.changes import pruning_removal
from strandline.layers.listing import LayerListing, is_still_there
from strandline.layers.moves import RecordsByName
from strandline.layers.overlap import (
    FirstRowIndex,
    comparable_columns,
    is_revision,
    share_found,
    share_recurring,
)
from strandline.layers.reading import FetchedFile, check_traced
from strandline.sources.layer_service import LayerService
from strandline.store.database.schema import Table, quote, quote_all
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer
    from strandline.layers.records import FileRecord, TableState
    from strandline.layers.schema import FileRows

LoadBatch = list[tuple[FetchedFile, "FileRows"]]


@dataclass(frozen=True, slots=True)
class RemovalGuard:
    """Checks the removals of one load against the table as it was before that load."""

    layer: Layer
    table: Table
    state: TableState
    listing: LayerListing
    context: Context

    def admit(
        self, batch: LoadBatch, vanished: Sequence[FileRecord], fetched_files: Sequence[FetchedFile]
    ) -> tuple[LoadBatch, list[str]]:
        """The files to load, each with the record that it replaces, and the others' errors."""
        claimed = {each.load.replaces for each in fetched_files}
        free = [record for record in vanished if record not in claimed]
        namesakes = RecordsByName(free)
        is_appending = self.layer.effective_mode == "append" and not self.layer.prune
        first_rows = FirstRowIndex(self.context.database, self.table, free if is_appending else [])
        others_moved = not claimed.isdisjoint(vanished)
        grown = [
            rows for each, rows in batch if rows.features.count > _rows_given(each.load.replaces)
        ]
        admitted, failures = [], []
        region_sizes: dict[str, int] = {}
        for fetched, rows in batch:
            try:
                record = fetched.load.replaces
                namesake = None if record else namesakes.of(fetched.file.name)
                if namesake and self._is_same_file(namesake, fetched, rows, others_moved):
                    namesakes.remove(record := namesake)
                    check_traced(record, fetched.file, self.layer)
                elif not record and (former := first_rows.continued_by(rows)):
                    is_free = former not in claimed
                    if is_free and not is_still_there(former, self.listing.source):
                        namesakes.remove(record := former)
                claimed.add(record)
                if record and record.row_count:
                    self._require_restated(record, fetched, rows, grown)
                    self._require_uncut(record, fetched, rows)
                    self._require_recurring(record, fetched, rows, grown)
                self._require_regions(record, rows, region_sizes)
            except StrandlineError as error:
                failures.append(str(error))
            else:
                load = replace(fetched.load, replaces=record)
                admitted.append((replace(fetched, load=load), rows))
        return admitted, failures

    def _is_same_file(
        self, record: FileRecord, fetched: FetchedFile, rows: FileRows, others_moved: bool
    ) -> bool:
        """Whether a new file is a recorded one, moved and changed, and not another delivery.

        `others_moved` says that other files have moved unchanged.
        """
        is_mirror = self.layer.effective_mode == "overwrite"
        is_declared = self.listing.location is not None and self.listing.location.is_declared
        is_in_new_folder = is_declared and record.name == fetched.file.name
        is_there = is_still_there(record, self.listing.source)
        if is_there and not is_in_new_folder:
            return False
        share = share_found(self.context.database, self.table, record, [rows])
        if not is_in_new_folder:
            return share > 0.5 if is_mirror else share == 1
        if share > 0.5 or (others_moved and not is_there):
            return True
        if (is_there and not others_moved) or self.layer.key:  # A key cannot be doubled.
            return False
        why = (
            f"{fetched.file.name} is not loaded: it has the name of {record.href}, and other rows. "
            "To keep both, rename it. Otherwise it would replace that file's rows."
        )
        guard.require(Removal("missing", record.row_count, 0, why), self.context.options)
        return True

    def _require_restated(
        self, record: FileRecord, fetched: FetchedFile, rows: FileRows, grown: list[FileRows]
    ) -> None:
        """Guard a file's stored rows from a new version that has far fewer."""
        before, after = _rows_given(record), rows.features.count
        subject, noun = fetched.file.name, "row"
        if isinstance(self.listing.source, LayerService):
            subject, noun = f"the service's layer {subject.rpartition('.')[0]}", "feature"
        now = f"only {counted(after, noun)}" if after else f"no {noun}s"
        # If only the settings changed, as by a narrower `where`, the file still has every row.
        is_edit = fetched.digest == record.digest
        why = (
            f"{subject} gives {now}{' with these settings' * is_edit}, and gave {before:,}, so "
            f"{self.table.name} keeps those."
        )
        removal = Removal("declared" if is_edit else "restated", before, after, why)
        others = [each for each in grown if each is not rows]
        if not guard.allows(removal, self.context.options) and others:
            # A file that was split or rotated has handed its rows on.
            share = share_found(self.context.database, self.table, record, others)
            removal = replace(removal, after=after + round(share * before))
        guard.require(removal, self.context.options)

    def _require_uncut(self, record: FileRecord, fetched: FetchedFile, rows: FileRows) -> None:
        """Guard a file's stored rows from a version that breaks off in the middle of one."""
        before, after = _rows_given(record), rows.features.count
        if not (fetched.ends_mid_line and 0 < after < before) or fetched.digest == record.digest:
            return

        def still_has(number: int) -> bool:
            id_ = int(row_ids.of(record)[number - 1])
            one = replace(record, first_id=id_, last_id=id_, row_count=1, packed_ids="")
            return share_found(self.context.database, self.table, one, [rows]) > 0

        # People also save files with no final line break, but then the last row is a whole one.
        if not still_has(after) and not still_has(before) and (after == 1 or still_has(after - 1)):
            why = (
                f"{fetched.file.name} breaks off in the middle of row {after:,} of {before:,}, so "
                f"{self.table.name} keeps its old rows. Copy the file again."
            )
            guard.require(Removal("missing", before, after, why), self.context.options)

    def _require_recurring(
        self, record: FileRecord, fetched: FetchedFile, rows: FileRows, grown: list[FileRows]
    ) -> None:
        """Guard rows that outlive their files from an export that has rolled on to other rows."""
        layer, before = self.layer, record.row_count
        is_mirror = (
            layer.effective_mode == "overwrite"
            or layer.prune
            or isinstance(self.listing.source, LayerService)
            or regions.region_of(rows, layer.region_column) is not None
        )
        is_reread = fetched.digest == record.digest
        if is_mirror or is_reread or before <= guard.FEW:
            return
        columns, key = comparable_columns(self.table, rows), self.state.metadata.get("key") or []
        if not columns or not set(key) <= set(columns):
            return
        files = [rows, *(each for each in grown if each is not rows)]
        # With no key, a corrected row cannot be told from a new one, so any old row will do.
        enough = 0.5 if key else 0
        database = self.context.database
        share = share_recurring(database, self.table, record, files, key or columns, enough)
        if share <= enough and (key or not is_revision(database, self.table, record, rows)):
            few = f"{'few' if share else 'none'} of its {counted(before, 'key' if key else 'row')}"
            why = (
                f"{fetched.file.name} now holds {few}, so {self.table.name} keeps those. To keep "
                "both, give each export a name of its own. To keep only what the files hold now, "
                "state prune: true."
            )
            removal = Removal("restated", before, round(share * before), why)
            guard.require(removal, self.context.options)

    def _require_regions(
        self, record: FileRecord | None, rows: FileRows, sizes: dict[str, int]
    ) -> None:
        """Guard the region that a file replaces, and the one that it filled before.

        `sizes` has the rows that earlier files of this load leave in a region, and is updated.
        """
        if not (column := self.layer.region_column):
            return
        database, name = self.context.database, self.table.name
        is_stored = column in self.table.columns
        replaced = [regions.region_of(rows, column)]
        if record and is_stored:
            replaced.append(regions.stored_region(database, self.table, column, record))
        left = {}
        for region in dict.fromkeys(each for each in replaced if each is not None):
            stored = regions.count_rows(database, name, column, region) if is_stored else 0
            before = sizes.get(region, stored)
            after = left[region] = regions.count_keys(rows, column, region, self.layer.key or ())
            given = f"only {counted(after, 'row')}" if after else "no rows"
            why = (
                f"{rows.features.name} gives {given} for the region {region}, "
                f"so {name} keeps its {before:,}."
            )
            guard.require(Removal("restated", before, after, why), self.context.options)
        sizes |= left

    def require_pruning(self, batch: LoadBatch, gone: Sequence[FileRecord]) -> None:
        """Guard the pruning of the `gone` files, which is allowed or refused as a whole."""
        if not self.listing.tables.get(self.table.name):
            return  # A template's table with no file is guarded among the layer's other tables.
        records = self.state.records.values()
        leaving = {*gone, *(each.load.replaces for each, _ in batch)}
        after = sum(record.row_count for record in records if record not in leaving)
        after += sum(rows.features.count for _, rows in batch)
        removal = pruning_removal(gone, records, after)
        if self.listing.is_handpicked:
            removal = replace(removal, cause="declared")
        guard.require(removal, self.context.options)

    def require_takeover(self, batch: LoadBatch, staying: Sequence[FileRecord]) -> None:
        """Guard the emptying of a table that has another program's rows, and maybe ours."""
        name, options = self.table.name, self.context.options
        before = self.context.database.value(
            f"SELECT count(*) FROM {self.context.database.quoted(name)}"
        )
        after = sum(rows.features.count for _, rows in batch)
        why = f"the files have no rows, so {name} keeps its {counted(before, 'row')}."
        guard.require(Removal("declared", before, after, why), options)
        if lost := [record for record in staying if record.row_count]:
            why = f"{name} is left as it is: to overwrite it would delete {_rows_of(lost)}."
            guard.require(Removal("missing", before, after, why), options)

    def require_key(self, key: list[str], now: Mapping[str, FileRecord]) -> None:
        """Guard a new `key`, once applied, from merging most rows, or any of unread files."""
        if self.listing.is_handpicked and not self.state.metadata.get("key"):
            return  # To add to a table with `load --key` is to ask for this.
        left = {record.first_id: record.row_count for record in now.values()}
        unread = [r for r in self.state.records.values() if r.row_count and r.first_id in left]
        lost = [record for record in unread if left[record.first_id] < record.row_count]
        lost = lost or list(self._with_repeats(key, unread))
        if lost:
            why = (
                f"{self.table.name} is left as it is: one row for each {', '.join(key)} would "
                f"delete {_rows_of(lost)}."
            )
            before = sum(record.row_count for record in lost)
            guard.require(Removal("missing", before, 0, why), self.context.options)
        stored = sum(record.row_count for record in self.state.records.values())
        before, after = min(stored, sum(map(_rows_given, now.values()))), sum(left.values())
        why = (
            f"{self.table.name} is left as it is: one row for each {', '.join(key)} would leave "
            f"{after:,} of {counted(before, 'row')}. Check 'key'."
        )
        guard.require(Removal("restated", before, after, why), self.context.options)

    def _with_repeats(self, key: list[str], records: list[FileRecord]) -> Iterator[FileRecord]:
        """The records with rows that share a key, which the next row of that key would replace."""
        if records and set(key) <= self.table.columns.keys():
            whole = " AND ".join(f"{quote(column)} NOTNULL" for column in key)
            repeats = self.context.database.query(
                f"SELECT min({quote(str(self.table.id))}) "
                f"FROM {self.context.database.quoted(self.table.name)} "
                f"WHERE {whole} GROUP BY {quote_all(key)} HAVING count(*) > 1 ORDER BY 1 LIMIT 100"
            )
            yield from (r for r in records if repeats and np.isin(repeats, row_ids.of(r)).any())


def _rows_given(record: FileRecord | None) -> int:
    """How many rows a file gave, counting those that an upsert has since replaced."""
    return record.last_id - record.first_id + 1 if record and not record.is_untraced else 0


def _rows_of(records: Sequence[FileRecord]) -> str:
    return f"rows of {some_of([each.name for each in records])}, which cannot be read again"
