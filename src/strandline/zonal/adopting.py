"""What `adopt` does to a zonal table: moves it to a new name, or accepts it after an edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strandline.core import claims
from strandline.core.outputs import TableOutput
from strandline.errors import ProjectError
from strandline.store.database.schema import stored_name
from strandline.tasks import counted, some_of
from strandline.zonal.comparison import Comparison
from strandline.zonal.rows import StoredRows
from strandline.zonal.state import StoredPeriod, read_state

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.zonal.product import Zonal


def rename(name: str, former: str, product: Zonal, context: Context) -> str:
    """Give the product its former table, in place of one that can be computed again."""
    database, old, table = context.database, TableOutput(stored_name(former)), stored_name(name)
    claims.require_unclaimed(name, old, context)
    with database.transaction(lock=old.name), database.transaction(lock=table):
        if (state := read_state(former, database)) is None:
            raise ProjectError(f"No zonal table is stored as '{former}' in {database.label}.")
        if old.name != table:
            archived = Comparison(name, product, context).archived()
            if lost := [day for day in archived if day not in state.periods]:
                raise ProjectError(
                    f"only the table {table} has the rows of {some_of(lost)}, whose COGs are gone, "
                    "so nothing is changed. Keep both tables, or drop or rename that one."
                )
            database.drop(table)
            database.rename(old.name, table)
            database.forget(old.name)
            state.save(name, database)
    if old.name != table:
        claims.release(old, context)
    return f"{counted(len(state.periods), 'period')} taken over from '{former}'"


def accept(name: str, product: Zonal, context: Context) -> str | None:
    """Take the user's word that the stored rows are those of the declared quantity and zones."""
    database, done = context.database, []
    if not database.exists(stored_name(name)):
        return None
    with database.transaction(lock=stored_name(name)):
        found = Comparison(name, product, context)
        state = found.state
        declared = state.quantity(found.history.declared)
        if others := found.other_quantities():
            state.periods |= {day: state.periods[day]._replace(quantity=declared) for day in others}
            done.append(f"{counted(len(others), 'period')} now count as the declared quantity")
        if (state.key, state.zones) != (product.key_column, product.zones_name):
            _accept_zones(found)
            done.append(f"its rows now count as those of {product.zones_name}, by {product.key}")
        counts = StoredRows(name, state, database).counts()
        for day in sorted({*counts, *state.periods} - found.cogs.keys()):
            period = state.periods.get(day, StoredPeriod("", "", declared, 0, product.mosaic))
            if period.rows != counts.get(day, 0):
                state.periods[day] = period._replace(rows=counts.get(day, 0))
                done.append(f"{day} now counts as having {counted(counts.get(day, 0), 'row')}")
        state.save(name, database)
    return "; ".join(done) or None


def _accept_zones(found: Comparison) -> None:
    from strandline.zonal.edits import new_keys, rekey
    from strandline.zonal.zones import read_zones

    state, product = found.state, found.product
    if state.key != product.key_column:
        zones = read_zones(product, found.context)
        rows = StoredRows(found.name, state, found.context.database)
        rekey(found, zones, new_keys(rows, zones, on_trust=True))
    state.zones, state.zones_version = product.zones_name, ""
