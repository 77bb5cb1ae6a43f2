"""Reads and deletes a zonal table's rows, by period and by zone."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import date
from typing import TYPE_CHECKING

from strandline.store.database.schema import quote, quote_literal, stored_name

if TYPE_CHECKING:
    from strandline.store.database.base import Database
    from strandline.zonal.state import ZonalState

_KEYS_A_STATEMENT = 5000


class StoredRows:
    """A zonal table's rows. Keys are text here, whatever their column's type."""

    def __init__(self, name: str, state: ZonalState, database: Database) -> None:
        self.table, self.state, self.database = stored_name(name), state, database
        self._key = f"CAST({quote(state.key)} AS TEXT)"

    def outlines(self, day: str) -> dict[str, str]:
        """The outline that each zone's rows of a period were computed for."""
        sql = f'SELECT {self._key}, outline FROM {quote(self.table)} WHERE "date" = :day'
        return dict(self.database.query(sql, day=date.fromisoformat(day)))

    def all_outlines(self) -> list[tuple[str, str]]:
        """Every key with every outline that it has had."""
        return self.database.query(f"SELECT DISTINCT {self._key}, outline FROM {quote(self.table)}")

    def counts(self) -> dict[str, int]:
        """How many rows each period has."""
        sql = f'SELECT "date", count(*) FROM {quote(self.table)} GROUP BY "date"'
        return {str(day): count for day, count in self.database.query(sql)}

    def drop_periods(self, days: Iterable[str]) -> None:
        for day in days:
            self.database.delete(self.table, '"date" = :day', day=date.fromisoformat(day))
            self.state.periods.pop(day, None)

    def drop_zones(self, keys: Collection[str], day: str | None = None) -> None:
        """Delete some zones' rows of one period, or of all."""
        listed, when = sorted(keys), f'"date" = {quote_literal(day)}' if day else "TRUE"
        for at in range(0, len(listed), _KEYS_A_STATEMENT):
            some = {f"k{n}": key for n, key in enumerate(listed[at : at + _KEYS_A_STATEMENT])}
            among = ", ".join(f":{name}" for name in some)
            self.database.delete(self.table, f"{when} AND {self._key} IN ({among})", **some)

    def count(self, day: str) -> int:
        sql = f'SELECT count(*) FROM {quote(self.table)} WHERE "date" = :day'
        return int(self.database.value(sql, day=date.fromisoformat(day)))

    def recount(self) -> None:
        counts = self.counts()
        for day, period in self.state.periods.items():
            self.state.periods[day] = period._replace(rows=counts.get(day, 0))
