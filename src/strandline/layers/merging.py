"""Merges rows into a keyed table: a stored key keeps its id, and is written only if it differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from strandline.formats.tabular.arrays import from_numpy
from strandline.layers import keys, row_ids
from strandline.layers.row_ids import Ids
from strandline.store.database.batches import conformed, numbered, numbers
from strandline.store.database.schema import Table, quote

if TYPE_CHECKING:
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database

_SAME, _OTHER_VALUES, _OTHER_SHAPE = range(3)


@dataclass(slots=True)
class Merged:
    """What became of the incoming rows."""

    ids: Ids
    """Each row's id in the table, or 0 if it was left out."""
    doubles: Ids
    """The ids of further stored rows with an incoming key, which are to be deleted."""
    added: int = 0
    changed: int = 0
    returned: int = 0
    """How many of the changed rows had been deleted, and have their former ids again."""


class Merger:
    """Merges the rows of some files, which are numbered from `first` on. A key's last row counts.

    A row with a new key takes its number as its id.
    """

    def __init__(
        self,
        database: Database,
        table: Table,
        key: Sequence[str],
        files: Sequence[FileRows],
        first: int,
    ) -> None:
        self.database, self.table, self.key, self.files = database, table, key, files
        self.id, self.first = str(table.id), first
        self.count = sum(rows.features.count for rows in files)
        # A column that the files lack is emptied, unless the database itself fills it.
        left_alone = database.defaulted(table.name).difference(*(rows.columns for rows in files))
        self.columns = {n: kind for n, kind in table.columns.items() if n not in left_alone}
        self.shape = [table.geometry.column] if table.geometry else []

    def merge(self, *, former: str | None = None, only: Ids | None = None) -> Merged:
        """Write what differs.

        `former` is a table from `keys.noted_ids`. With `only`, just those stored rows are written.
        """
        kinds = {self.id: "int", **self.columns, **dict.fromkeys(self.shape, "binary")}
        with self.database.staged(Table("incoming", kinds), self._batches()) as staging:  # type: ignore[arg-type]
            matches = self._matches(staging)
            returning = self._former_matches(staging, former) if former else matches[:0]
        if only is not None:
            matches = matches[np.isin(matches[:, 1], only)]
        is_new = np.ones(self.count, bool)
        is_new[matches[:, 0]] = False
        places, ids, states = _one_to_one(matches).T
        merged = Merged(np.zeros(self.count, np.int64), row_ids.NONE)
        merged.ids[places] = ids
        merged.doubles = np.unique(matches[~np.isin(matches[:, 1], ids), 1])
        # A geometry that is written again would be indexed again.
        for state, shape in ((_OTHER_VALUES, []), (_OTHER_SHAPE, self.shape)):
            if len(chosen := places[states == state]):
                names = [self.id, *self.columns, *shape]
                rows = (_with_ids(b, merged.ids[self._places(b)]) for b in self._chosen(chosen))
                self.database.update(self.table, (batch.select(names) for batch in rows))
                merged.changed += len(chosen)
        if only is None and is_new.any():
            self._add(np.flatnonzero(is_new), _one_to_one(returning), merged)
        return merged

    def _add(self, places: Ids, returning: Ids, merged: Merged) -> None:
        ids = np.arange(self.first, self.first + self.count, dtype=np.int64)
        ids[returning[:, 0]] = returning[:, 1]
        last = keys.rows_with_new_keys(
            self.database, self.table, self.key, lambda: self._chosen(places)
        )

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in last:
                at = self._places(batch)
                merged.ids[at] = ids[at]
                yield _with_ids(batch, ids[at])

        count = self.database.insert(self.table, batches())
        merged.returned = int((merged.ids[returning[:, 0]] == returning[:, 1]).sum())
        merged.added, merged.changed = count - merged.returned, merged.changed + merged.returned

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """The incoming rows, numbered, with the same columns in the table's types."""
        names = [*self.columns, *self.shape]
        whole = (
            pa.record_batch(
                [b[name] if name in b.schema.names else pa.nulls(len(b)) for name in names], names
            )
            for rows in self.files
            for b in rows.batches(self.table)
        )
        return conformed(self.table, numbered(whole, self.id, self.first))

    def _places(self, batch: pa.RecordBatch) -> Ids:
        return numbers(batch[self.id], "i8") - self.first

    def _chosen(self, places: Ids) -> Iterator[pa.RecordBatch]:
        is_chosen = np.zeros(self.count, bool)
        is_chosen[places] = True
        for batch in self._batches():
            if len(at := np.flatnonzero(is_chosen[self._places(batch)])):
                yield batch.take(from_numpy(at))

    def _matches(self, staging: str) -> Ids:
        database = self.database
        stored = {n: database.as_kind(f"t.{quote(n)}", kind) for n, kind in self.columns.items()}
        cases = [
            f"WHEN ST_AsBinary(t.{name}) {database.differs} s.{name} THEN {_OTHER_SHAPE}"
            for name in map(quote, self.shape)
        ]
        cases += [
            f"WHEN {value} {database.differs} s.{quote(name)} THEN {_OTHER_VALUES}"
            for name, value in stored.items()
        ]
        same = " AND ".join(f"{stored[name]} = s.{quote(name)}" for name in self.key)
        state = f"CASE {' '.join(cases)} ELSE {_SAME} END"
        return self._joined(staging, database.quoted(self.table.name), same, state)

    def _former_matches(self, staging: str, former: str) -> Ids:
        same = " AND ".join(f"t.{name} = CAST(s.{name} AS text)" for name in map(quote, self.key))
        return self._joined(staging, former, same, str(_OTHER_SHAPE))

    def _joined(self, staging: str, stored: str, same: str, state: str) -> Ids:
        """A row for each match: the incoming row's place, the stored id, and how they differ."""
        id_ = quote(self.id)
        joined = "string_agg" if self.database.dialect == "postgis" else "group_concat"
        # As text in large pieces, which is several times as fast as a Python tuple for each row.
        pieces = self.database.query(
            f"SELECT {joined}((s.{id_} - {self.first}) || ' ' || t.{id_} || ' ' || {state}, ' ') "
            f"FROM {staging} AS s JOIN {stored} AS t ON {same} GROUP BY s.{id_} / 65536"
        )
        found = [np.fromstring(text, np.int64, sep=" ") for (text,) in pieces]
        return np.concatenate([row_ids.NONE, *found]).reshape(-1, 3)


def _one_to_one(matches: Ids) -> Ids:
    """For each key, the match of its last incoming row with its last stored row."""
    for column in (1, 0):
        if len(matches):
            matches = matches[np.lexsort((matches[:, 1 - column], matches[:, column]))]
            matches = matches[np.append(np.diff(matches[:, column]) != 0, True)]
    return matches


def _with_ids(batch: pa.RecordBatch, ids: Ids) -> pa.RecordBatch:
    return batch.set_column(0, batch.schema.names[0], from_numpy(ids))
