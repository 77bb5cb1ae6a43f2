"""Reads each new or changed file whole, in place of the readings that it gave before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import explain
from strandline.series.harmonise.columns import digest
from strandline.series.ingest.counts import LoadCounts
from strandline.series.ingest.duplicates import DuplicateResolver
from strandline.series.ingest.files import (
    ListedReadingsFile,
    ReadingsFileRecord,
    list_files,
    records,
)
from strandline.series.ingest.harmonising import HarmonisedRows, ScreenedRows
from strandline.series.ingest.removals import COMPARED, RereadFile, Withdrawal, history_size
from strandline.series.storage.tables import DUPLICATE, LOADED, batch_of
from strandline.series.storage.writing import ReadingsWriter
from strandline.sources.readings import FileSource, Part
from strandline.tasks import Outcome, counted, some_of
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from collections.abc import Callable

    from strandline.core.context import Context
    from strandline.series.ingest.fetch_task import FetchTask
    from strandline.series.ingest.inventory import WritableInventory
    from strandline.series.queries import ReadingsQuery

_ROWS = 500_000


def _joined(parts: Iterable[Part]) -> Iterator[Part]:
    """Join small parts, since duplicates and repeated hours are only seen within one part."""
    held: list[Part] = []

    def whole() -> Part:
        sites = [site for part in held for site in part.sites]
        return Part(pa.concat_tables(part.readings for part in held), sites)

    for part in parts:
        is_full = sum(len(each.readings) for each in held) >= _ROWS
        if held and (is_full or part.readings.schema != held[0].readings.schema):
            yield whole()
            held.clear()
        held.append(part)
    if held:
        yield whole()


class FileLoad:
    """One run of a folder's task. Each file is stored in a transaction of its own."""

    def __init__(
        self,
        inventory: WritableInventory,
        task: FetchTask,
        context: Context,
        advanced: Callable[[float], None],
    ) -> None:
        self._inventory, self._task, self._context = inventory, task, context
        self._advanced, self._counts = advanced, LoadCounts()
        self._writer = ReadingsWriter(inventory.database, inventory.service)
        self._read: set[str] = set()
        self._rolled: Counter[str] = Counter()
        self._present: set[str] = set()
        self._failures: dict[str, tuple[ListedReadingsFile, str]] = {}

    def run(self) -> list[Outcome]:
        inventory, task = self._inventory, self._task
        files = list_files(task)
        self._present = {each.name for each in files}
        # A file that withdraws readings can leave gaps that others fill, hence a second round.
        for is_forced in (task.is_forced, False):
            known = records(inventory)
            due = [each for each in files if each.why(known.get(each.name), is_forced)]
            for number, listed in enumerate(due, 1):
                if listed.name not in self._failures:
                    self._try(listed, is_forced)
                self._advanced(number / len(due))
        inventory.declare()
        for query in task.queries:
            if inventory.database.receipt(query.receipt) != (
                receipt := self._error(query) or LOADED
            ):
                inventory.database.put_receipt(query.receipt, receipt)
        return [self._outcome(label) for label in task.labels]

    def _try(self, listed: ListedReadingsFile, is_forced: bool) -> None:
        inventory = self._inventory
        try:
            with inventory.writing():
                record = records(inventory, listed.name).get(listed.name)
                if not (why := listed.why(record, is_forced)):
                    return
                counts = self._replace(listed, record, only_missing=why == "to restore")
        except Exception as error:
            message = explain(error)
            named = message if listed.name in message else f"{listed.name}: {message}"
            self._failures[listed.name] = listed, named
            inventory.load()
        else:
            self._read.add(listed.name)
            self._counts.include(counts)

    def _note(
        self, listed: ListedReadingsFile, stamp: str, times: list[datetime], is_alone: bool
    ) -> int:
        """Record a file with the span of its readings, and return its id."""
        inventory, table = self._inventory, self._inventory.tables.files
        row = {"service": inventory.service, "name": listed.name, "version": stamp}
        state = {"has_gaps": False, "is_alone": is_alone}
        span = {"earliest": min(times, default=None), "latest": max(times, default=None)}
        inventory.database.upsert(table, batch_of(table, [{**row, **span, **state}]))
        return records(inventory, listed.name)[listed.name].id

    def _replace(
        self, listed: ListedReadingsFile, record: ReadingsFileRecord | None, only_missing: bool
    ) -> LoadCounts:
        writer, counts = self._writer, LoadCounts()
        stamp = listed.stamp
        id_ = record.id if record else self._note(listed, "", [], is_alone=True)
        keys: list[pa.RecordBatch] = []
        times: list[datetime] = []
        rejections: dict[int, dict[str, Any]] = {}
        resolver = DuplicateResolver(self._inventory, writer, id_, self._present)
        for rows in map(resolver.settle, self._rows(listed, counts)):
            readings = rows.readings
            readings = readings.append_column("file", pa.array(np.full(len(readings), id_)))
            counts.add(rows, writer.put(readings, only_missing=only_missing))
            if len(readings):
                if record and not only_missing:
                    resolver.recall_others(writer.restated())
                keys += readings.select(COMPARED).to_batches() if record else []
                times += pc.min_max(readings["time"]).as_py().values()
            for row in rows.rejections:
                key = digest(id_, row["digest"])
                empty = {**row, "digest": key, "file": id_, "copies": 0}
                rejections.setdefault(key, empty)["copies"] += row["copies"]
        for series, count in resolver.outranked.items():
            counts.rejected[series][DUPLICATE] += count
        former = writer.rejections("file = :id", id=id_) if record else []
        start = min(
            filter(None, [*times, *(row["time"] for row in rejections.values())]), default=None
        )
        if record and record.earliest:
            self._inventory.load()
            rereading = RereadFile(
                record,
                keys,
                counts.changed,
                is_same_content=record.content == listed.content
                or record.version == listed.version,
                has_new_settings=record.settings not in ("", listed.settings),
                is_cut_off=record.ending == "whole" and not stamp.endswith("whole"),
            )
            withdrawal = Withdrawal(self._inventory, writer, rereading, self._context.options)
            former = withdrawal.run(former, start, is_mirror=self._is_mirror)
            counts.removed = withdrawal.removed
            if withdrawal.history:
                self._rolled[listed.name] = withdrawal.history.total()
        writer.reject(list(rejections.values()), {row[0]: row[1] for row in former})
        resolver.finish(counts.changed if record and not only_missing else ())
        self._note(listed, stamp, times, resolver.is_alone)
        return counts

    @property
    def _is_mirror(self) -> bool:
        """Whether the stored readings are to be exactly the files', with no history kept."""
        return self._task.is_forced and self._context.options.allow_shrink

    def _rows(self, listed: ListedReadingsFile, counts: LoadCounts) -> Iterator[ScreenedRows]:
        for query, file in listed.readers:
            assert isinstance(query.source, FileSource)
            with scratch_folder(self._context.scratch_root) as scratch:
                for part in _joined(query.source.read(file, scratch)):
                    if len(part.readings):
                        yield self._screened(query, part, counts)
                    elif ids := {site.id for site in part.sites}:  # A list of stations.
                        stored = self._inventory.matching(query)
                        pairs = [(e.site.site, e.parameter) for e in stored if e.site.site in ids]
                        self._inventory.admit(part.sites, pairs, [query])

    def _screened(self, query: ReadingsQuery, part: Part, counts: LoadCounts) -> ScreenedRows:
        stored = {each.parameter for each in self._inventory.series.values()}
        rows = HarmonisedRows(part.readings, query.source, datetime.now(UTC), stored)
        pairs = [(site or "", name or "") for site, name in rows.pairs]
        sites = [replace(site, id=site.id.strip()) for site in part.sites]
        ids = self._inventory.admit(sites, filter(all, pairs), [query])
        series = np.array([ids.get(pair, 0) for pair in pairs], np.int64)[rows.pair]
        wanted = (series > 0) | np.array([not all(pair) for pair in pairs])[rows.pair]
        counts.unwanted += int((~wanted).sum())
        return rows.screen(series, wanted)

    def _error(self, query: ReadingsQuery) -> str | None:
        errors = [
            message
            for listed, message in self._failures.values()
            if any(reader.key == query.key for reader, _ in listed.readers)
        ]
        more = f" {counted(len(errors) - 1, 'more file')} failed." if len(errors) > 1 else ""
        return errors[0] + more if errors else None

    def _outcome(self, label: str) -> Outcome:
        queries = {
            query.key: query for query in self._task.queries if query.label == label
        }.values()
        series = {query: self._inventory.matching(query) for query in queries}
        ids = {each.id for found in series.values() for each in found}
        message, notes = self._counts.summary(ids & {*self._counts.read, *self._counts.removed})
        message = f"{counted(len(self._read), 'file')}, {message}"
        if rolled := self._rolled.total():
            files = some_of(list(self._rolled))
            note = f"{counted(rolled, 'reading')} rolled off {files}, and kept as history."
            # The command deletes all history, so it is offered only where there is no other.
            if rolled == history_size(self._inventory):
                note += f" To delete them: strandline run {label} --force --allow-shrink"
            notes.append(note)
        if error := next(filter(None, map(self._error, queries)), None):
            others = [text for _, text in self._failures.values() if text not in error]
            return Outcome(label, "failed", error, (*others[:20], f"{message}.", *notes))
        notes += [
            note for query in queries for note in self._inventory.remarks(query, series[query])
        ]
        return Outcome(label, "done", message, tuple(notes))
