"""Stores the levels of an unvented source, each well whole or not at all."""

from __future__ import annotations

from collections import Counter
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from strandline.core import guard
from strandline.errors import OwnershipError, StrandlineError, explain
from strandline.series.harmonise.times import from_micros
from strandline.series.ingest import registration
from strandline.series.ingest.flagging import flag_after
from strandline.series.ingest.inventory import WritableInventory
from strandline.series.storage.periods import literal
from strandline.series.storage.tables import LOADED, READING_KEY, SAME_KEY, Tables
from strandline.series.storage.writing import KEYS, ReadingsWriter
from strandline.series.unvented.levels import Compensator, Levels
from strandline.series.unvented.source import LEVEL, Unvented
from strandline.series.unvented.wells import Inputs, Well, stored_digests
from strandline.tasks import Outcome, counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.queries import ReadingsQuery

_MOST_NOTES = 20


def load(address: str, name: str, is_forced: bool, context: Context) -> list[Outcome]:
    database = context.database
    Tables(database).ensure()
    binding = registration.register(address, context)
    if binding.problem:
        raise OwnershipError(binding.problem)
    queries = binding.stored_queries()
    query = next(each for each in queries if each.label == name)
    inventory = WritableInventory(database, queries)
    try:
        outcome = _Load(inventory, query, context).run(is_forced)
    except StrandlineError as error:
        outcome = Outcome(name, "failed", explain(error))
    receipt = outcome.message if outcome.status == "failed" else LOADED
    if database.receipt(query.receipt) != receipt:
        database.put_receipt(query.receipt, receipt)
    return flag_after([outcome], inventory, queries)


class _Load:
    """One run of an unvented source's task."""

    def __init__(
        self, inventory: WritableInventory, query: ReadingsQuery, context: Context
    ) -> None:
        assert isinstance(query.source, Unvented)
        self._inventory, self._query, self._source = inventory, query, query.source
        self._context, self._writer = context, ReadingsWriter(context.database, inventory.service)
        self._counts: Counter[str] = Counter()

    def run(self, is_forced: bool) -> Outcome:
        inventory, query = self._inventory, self._query
        inputs = Inputs(self._source, self._context)
        if sum(each.flag() for each in inputs.selections.values()):
            inputs = Inputs(self._source, self._context)
        inputs.require()
        wells = inputs.wells() if is_forced else inputs.behind(inventory, query)
        pairs = [(each.site.id, LEVEL) for each in wells]
        ids = inventory.admit([each.site for each in wells], pairs, [query])
        inventory.declare()
        compensator = Compensator(inventory.database, self._source, inputs.timezone)
        lacking: dict[str, Counter[str]] = {}
        notes, errors = [], []
        for well in (each for each in wells if (each.site.id, LEVEL) in ids):
            try:
                levels = compensator.levels(well)
                self._store(well, ids[well.site.id, LEVEL], levels, is_forced)
            except StrandlineError as error:
                errors.append(f"{well.site.id}: {explain(error)}")
                continue
            notes += levels.notes
            for reason, count in (+levels.lacking).items():
                lacking.setdefault(reason, Counter())[well.site.id] = count
        notes[:0] = [
            f"{counted(by_site.total(), 'reading')} with no level, at {some_of(list(by_site))}: "
            f"{reason}."
            for reason, by_site in lacking.items()
        ]
        known = {each.site.id for each in inputs.wells()}
        named = [*self._source.sites, *(each.site for each in self._source.moves)]
        if absent := sorted(set(named) - known):
            notes.insert(0, f"'sites' or 'moves' names some with no logger: {some_of(absent)}.")
        if errors:
            more = f" {counted(len(errors) - 1, 'more well')} failed." * (len(errors) > 1)
            return Outcome(query.label, "failed", errors[0] + more, (*notes[:_MOST_NOTES],))
        counts = self._counts
        parts = [f"{counted(counts['levels'], 'level')} at {counted(len(wells), 'well')}"]
        parts.append(
            f"{counts['changed']:,} new or changed" if counts["changed"] else "nothing new"
        )
        parts += [f"{counts['removed']:,} withdrawn"] * bool(counts["removed"])
        message = ", ".join(parts) if wells else "already current"
        return Outcome(query.label, "done", message, (*notes[:_MOST_NOTES],))

    def _store(self, well: Well, series: int, levels: Levels, is_forced: bool) -> None:
        """Make a series hold these levels and no others. A slice that is as it was is left."""
        database, own = self._inventory.database, f"series = {series}"
        with self._writer.holding([series]):
            if not (well.barometer and well.tapedowns) and (before := self._count(own)):
                lost = "tape-downs" if well.barometer else "air pressure"
                why = f"it no longer has a series of {lost}, so its levels are kept as they are."
                guard.require(guard.Removal("missing", before, 0, why), self._context.options)
            stored = {} if is_forced else stored_digests(self._inventory, [series])
            digests = [well.digest]
            for start, end, tables in levels.slices():
                bounds = ((sign, at) for sign, at in ((">=", start), ("<", end)) if at is not None)
                where = own + "".join(f" AND time {s} {literal(from_micros(t))}" for s, t in bounds)
                digests.append(_digest(where, tables))
                is_same = digests[-1] in stored.get(series, ())
                if not (is_same and self._count(where) == sum(map(len, tables))):
                    self._replace(series, where, tables)
            update = f"UPDATE {{series}} SET inputs = :digests WHERE id = {series}"
            database.execute(self._inventory.tables.sql(update), digests=" ".join(digests))
        self._counts["levels"] += len(levels)

    def _count(self, where: str) -> int:
        sql = self._inventory.tables.sql(f"SELECT count(*) FROM {{readings}} WHERE {where}")
        return int(self._inventory.database.value(sql))

    def _replace(self, series: int, where: str, tables: list[pa.Table]) -> None:
        """Put these levels in place of the stored ones that meet a condition."""
        database, keys = self._inventory.database, []
        if tables:
            table = pa.concat_tables(tables)
            table = table.append_column("series", pa.array(np.full(len(table), series)))
            table = table.sort_by([(name, "ascending") for name in READING_KEY])
            self._counts["changed"] += self._writer.put(table).total()
            keys = table.select(READING_KEY).to_batches()
        if self._count(where) > sum(map(len, tables)):
            with database.staged(KEYS, keys) as given:
                database.execute(f"CREATE INDEX given_levels ON {given} (time)")
                is_gone = f"NOT EXISTS (SELECT 1 FROM {given} k WHERE {SAME_KEY})"
                gone = self._writer.delete_where(f"{where} AND {is_gone}")
            self._counts["removed"] += gone.total()


def _digest(where: str, tables: list[pa.Table]) -> str:
    found = blake2b(where.encode(), digest_size=8)
    for batch in (batch for table in tables for batch in table.to_batches()):
        found.update(batch.serialize())
    return found.hexdigest()
