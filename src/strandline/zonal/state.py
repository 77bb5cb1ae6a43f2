"""What a zonal table records of itself, in the transaction that writes its rows."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.settings import fingerprint
from strandline.store.database.schema import Geometry, Table, stored_name

if TYPE_CHECKING:
    from strandline.store.database.base import Database

FORMAT = 1
_MARK = "zonal"

ID, GEOMETRY = "ogc_fid", "geom"
COLUMNS: dict[str, ColumnType] = {
    "date": "date",
    "band": "text",
    **dict.fromkeys(("mean", "min", "max", "std", "sum", "pixels", "coverage"), "float"),
    "majority": "int",
    "shares": "json",
    "outline": "text",
}


class StoredPeriod(NamedTuple):
    """What one period's rows were computed from."""

    cog: str
    """The version of its COG."""
    zones: str
    """The digest of the zones."""
    quantity: str
    """A key of `ZonalState.quantities`."""
    rows: int
    mosaic: str


@dataclass
class ZonalState:
    """A zonal table's metadata."""

    key: str
    zones: str
    """The name of the zones' product or file."""
    zones_version: str = ""
    """The revision of their table or file when it was last read, and its digest then."""
    zones_digest: str = ""
    periods: dict[str, StoredPeriod] = field(default_factory=dict)
    """By first day, in ISO 8601."""
    quantities: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The identities of the mosaic that the periods had."""
    pruned_for: str = ""
    """The digest of the zones at which `prune` last deleted the rows of all others."""

    def quantity(self, identity: dict[str, Any]) -> str:
        """Record an identity, and return its key."""
        self.quantities[key := fingerprint(identity)[:12]] = identity
        return key

    def save(self, name: str, database: Database) -> None:
        used = {each.quantity for each in self.periods.values()}
        self.quantities = {key: each for key, each in self.quantities.items() if key in used}
        rows = sum(each.rows for each in self.periods.values())
        metadata = {_MARK: {"format": FORMAT, **asdict(self)}, "rows": rows}
        database.annotate(stored_name(name), metadata)


def read_state(name: str, database: Database) -> ZonalState | None:
    """The state of a product's table, or None if there is none. Raises if it is not zonal."""
    table = stored_name(name)
    if (is_ours := database.tables(table).get(table)) is None:
        return None
    stamp = database.stamp(table)
    if not (is_ours and stamp and _MARK in stamp.metadata):
        raise DatabaseError(
            f"{database.label} has a table {table} that no zonal product made, so it is left as it "
            "is. Rename the product, or drop the table."
        )
    stored = dict(stamp.metadata[_MARK])
    if stored.pop("format") > FORMAT:
        raise DatabaseError(
            f"the table {table} was written by a newer Strandline. Upgrade this one."
        )
    stored["periods"] = {day: StoredPeriod(*each) for day, each in stored["periods"].items()}
    return ZonalState(**stored)


def table_of(name: str, key: str, kind: ColumnType) -> Table:
    return Table(stored_name(name), {key: kind, **COLUMNS}, ID, Geometry(GEOMETRY, "Point"))
