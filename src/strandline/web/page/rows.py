"""A table's rows, searched, filtered and sorted in either database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any

from strandline.core.display import TableDisplay
from strandline.formats.iso_times import iso_text
from strandline.store.database.base import Database
from strandline.store.database.features import FeatureStream
from strandline.store.database.schema import Table, quote
from strandline.web.page.criteria import Filter, Where

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_A_PAGE = 100

Row = dict[str, Any]


class Rows:
    """Queries a table for the page. `relation` is SQL to select from in place of its name."""

    def __init__(
        self, database: Database, table: Table, display: TableDisplay, relation: str = ""
    ) -> None:
        self.database, self.table, self.display = database, table, display
        self.relation = relation or database.quoted(table.name)
        self.is_postgis = database.dialect == "postgis"
        self._id = quote(table.id) if table.id else None
        self._sql = {
            name: (f"COALESCE({', '.join(map(quote, parts))})", table.columns[parts[0]])
            for name, parts in display.merged.items()
            if table.columns.keys() >= set(parts)
        }
        for name, kind in table.columns.items():
            if kind in ("json", "empty"):
                self._sql[name] = f"CAST({quote(name)} AS TEXT)", "text"
            elif kind != "binary":
                self._sql[name] = quote(name), kind
        self.columns = {name: kind for name, (_, kind) in self._sql.items()}

    def where(self, filters: Sequence[Filter] = (), search: str = "") -> Where:
        where = Where(self._sql, self.is_postgis)
        where.search(search)
        if self.table.id:  # A filter may name the id, which a search leaves out.
            where.columns[self.table.id] = quote(self.table.id), "int"
        where.tests += map(where.test, filters)
        return where

    def select(self, what: str, where: Where, rest: str = "") -> list[tuple[Any, ...]]:
        sql = f"SELECT {what} FROM {self.relation} WHERE {where} {rest}"
        return self.database.query(sql, **where.values)

    def count(self, where: Where) -> int:
        if not where.tests:  # SQLite counts faster with no WHERE.
            return int(self.database.value(f"SELECT count(*) FROM {self.relation}"))
        return int(self.select("count(*)", where)[0][0])

    def order(self, sort: str | None, is_descending: bool) -> str:
        """An ORDER BY that is the same in both databases: case is ignored, and nulls are last."""
        terms, way = [], " DESC" * is_descending
        if sort is not None:
            column, kind = self.where().column(sort)
            if kind == "text":
                folded = 'lower({} COLLATE "C")' if self.is_postgis else "{} COLLATE NOCASE"
                column = folded.format(column)
            terms.append(f"{column}{way} NULLS LAST")
        terms += [self._id] if self._id else map(quote, self.table.key)
        return f"ORDER BY {', '.join(terms)}" if terms else ""

    def page(self, where: Where, order: str, offset: int) -> tuple[list[Row], bool]:
        """A page of rows, and whether more follow."""
        rest = f"{order} LIMIT {ROWS_A_PAGE + 1} OFFSET {offset}"
        if self._id:  # Sorting ids is quicker than sorting whole rows.
            ids = [str(id_) for (id_,) in self.select(self._id, where, rest)]
            where, rest = self.where(), order
            where.tests.append(f"{self._id} IN ({', '.join(ids) or 'NULL'})")
        rows = self.rows(where, rest)
        return rows[:ROWS_A_PAGE], len(rows) > ROWS_A_PAGE

    def rows(self, where: Where, rest: str = "") -> list[Row]:
        what = ", ".join([self._id or "NULL", *(sql for sql, _ in self._sql.values())])
        return [
            {
                # As text, since JavaScript's numbers cannot hold every id.
                "id": None if id_ is None else str(id_),
                "values": list(map(self.shown, self.columns, values)),
            }
            for id_, *values in self.select(what, where, rest)
        ]

    def tally(self, columns: Sequence[str], where: Where, most: int) -> list[tuple[Any, ...]]:
        """The commonest combinations of some columns' values, each followed by its count."""
        sql = ", ".join(where.column(name)[0] for name in columns)
        rest = f"GROUP BY {sql} ORDER BY count(*) DESC, {sql} LIMIT {most}"
        found = self.select(f"{sql}, count(*)", where, rest)
        return [(*map(self.shown, columns, values), count) for *values, count in found]

    def summary(self, column: str, where: Where, most: int) -> Row:
        """The count of all the rows and of a column's nulls, and its range or commonest values."""
        sql, kind = where.column(column)
        is_number = kind in ("int", "float") and column != self.display.classes
        ends = f", min({sql}), max({sql})" * is_number
        [(count, given, *range_)] = self.select(f"count(*), count({sql}){ends}", where)
        where.tests.append(f"{sql} IS NOT NULL")
        values = None if is_number else self.tally([column], where, most)
        return {"count": count, "nulls": count - given, "range": range_, "values": values}

    def shown(self, column: str | None, value: Any) -> Any:
        """A value as both databases should show it."""
        kind = self.columns.get(column or "")
        if value is not None and kind == "bool":
            return bool(value)
        if isinstance(value, int) and abs(value) > 2**53:
            return str(value)
        if isinstance(value, str) and kind in ("timestamp", "timestamptz"):
            value = datetime.fromisoformat(value)
        if isinstance(value, date | time):
            return iso_text(value)
        return value if value is None or isinstance(value, int | float | str) else str(value)


@dataclass
class SelectedFeatures(FeatureStream):
    """Some of a table's rows, in some order, for the writers of exports."""

    relation: str
    where: Where
    order: str

    def batches(self, *only: str) -> Iterator[pa.RecordBatch]:
        sql, kinds = self.selected(*only)
        sql = f"SELECT {sql} FROM {self.relation} WHERE {self.where} {self.order}"
        return self.database.read(sql, kinds, **self.where.values)
