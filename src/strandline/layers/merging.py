"""Merges rows into a keyed table: a stored key keeps its id, and is written only if it differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import from_numpy
from strandline.layers import keys, row_ids
from strandline.layers.row_ids import Ids
from strandline.store.database.batches import conformed, numbered, numbers
from strandline.store.database.schema import Table, quote, quote_all

if TYPE_CHECKING:
    from strandline.formats.tabular.types import ColumnType
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database

_SAME, _OTHER_VALUES, _OTHER_SHAPE = range(3)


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
        self.ids: Ids = np.zeros(self.count, np.int64)
        """Each row's id in the table, or 0 if it is not there."""
        self.doubles = row_ids.NONE
        """The ids of further stored rows with an incoming key, which are to be deleted."""
        self.added = self.changed = 0
        self.returned = 0
        """How many of the changed rows had been deleted, and have their former ids again."""
        self._states, self._is_new = np.full(self.count, _SAME, np.int8), np.zeros(self.count, bool)
        self._returning = row_ids.NONE.reshape(0, 3)

    def match(self, *, former: str | None = None, only: Ids | None = None) -> None:
        """Find the stored row of each key, and how it differs.

        `former` is a table from `keys.noted_ids`. With `only`, just those stored rows count, and
        no row is new.
        """
        kinds: dict[str, ColumnType] = {self.id: "int", **self.columns}
        kinds |= dict.fromkeys(self.shape, "binary")
        with self.database.staged(Table("incoming", kinds), self._batches()) as staging:
            if self.database.dialect == "postgis":
                # Otherwise the planner expects thousands of matches for each key.
                self.database.execute(f"ANALYZE {staging} ({quote_all(self.key)})")
            matches = self._matches(staging)
            if former:
                self._returning = _one_to_one(self._former_matches(staging, former))
        if only is None:
            self._is_new[:] = True
            self._is_new[matches[:, 0]] = False
        else:
            matches = matches[np.isin(matches[:, 1], only)]
        places, ids, states = _one_to_one(matches).T
        self.ids[places], self._states[places] = ids, states
        self.doubles = np.unique(matches[~np.isin(matches[:, 1], ids), 1])

    def write(self) -> None:
        """Update the matched rows that differ, and insert the others."""
        # A geometry that is written again would be indexed again.
        for state, shape in ((_OTHER_VALUES, []), (_OTHER_SHAPE, self.shape)):
            if (is_chosen := self._states == state).any():
                names = [self.id, *self.columns, *shape]
                rows = (_with_ids(b, self.ids[self._places(b)]) for b in self._chosen(is_chosen))
                self.changed += self.database.update(self.table, (b.select(names) for b in rows))
        if self._is_new.any():
            self._add()

    def _add(self) -> None:
        returning = self._returning
        ids = np.arange(self.first, self.first + self.count, dtype=np.int64)
        ids[returning[:, 0]] = returning[:, 1]
        last = keys.rows_with_new_keys(
            self.database, self.table, self.key, lambda: self._chosen(self._is_new)
        )

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in last:
                at = self._places(batch)
                self.ids[at] = ids[at]
                yield _with_ids(batch, ids[at])

        count = self.database.insert(self.table, batches())
        self.returned = int((self.ids[returning[:, 0]] == returning[:, 1]).sum())
        self.added, self.changed = count - self.returned, self.changed + self.returned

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
        ids: Ids = numbers(batch[self.id], "i8")
        return ids - self.first

    def _chosen(self, is_chosen: NDArray[np.bool_]) -> Iterator[pa.RecordBatch]:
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
