"""Plans for layers: one task for each table that is out of step with its files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from strandline.errors import LayerError
from strandline.layers.changes import Changes, compare, remark_on_vanished
from strandline.layers.listing import Offer, offer_to
from strandline.layers.naming import table_name
from strandline.layers.records import Holding, holdings, tables_of
from strandline.product import planning_for
from strandline.publishing.cloudfront import plan_purge
from strandline.sources.files import Files
from strandline.tasks import Plan, Remark, Task, some_of

if TYPE_CHECKING:
    from strandline.layers.product import Layer


def plan_layers(layers: Mapping[str, Layer], plan: Plan) -> None:
    project = plan.context.project
    writers = {
        table: name for name, each in project.products.items() if (table := each.sole_table(name))
    }
    for name, layer in layers.items():
        with planning_for(name, plan):
            _plan_layer(name, layer, writers, plan)
    plan_purge(layers, plan)
    plan.context.close()


def _plan_layer(name: str, layer: Layer, writers: dict[str, str], plan: Plan) -> None:
    context = plan.context
    offer = offer_to(name, layer, context)
    plan.errors += [Remark(name, why) for why in offer.refused.values()]
    is_chosen = isinstance(offer.source, Files) and (offer.source.match or offer.source.regex)
    if offer.others and (is_chosen or not any(offer.tables.values())):
        plan.notes.append(Remark(name, f"left out, as no vector format: {some_of(offer.others)}."))
    if not any(offer.tables.values()):
        if not offer.refused:
            remark = (
                "the source lists no vector files, so nothing is changed. Check what it matches."
            )
            plan.notes.append(Remark(name, remark))
        return
    earlier = tables_of(name, context.database.stamps()) if layer.table_template else []
    tables = [
        table for table in dict.fromkeys([*offer.tables, *earlier]) if table not in offer.refused
    ]
    staying = []
    for table, held in holdings(context.database, tables).items():
        files = offer.tables.get(table, [])
        if not files and not _is_orphan(name, layer, table, held, offer):
            continue
        try:
            if (writer := writers.setdefault(table, name)) != name:
                raise LayerError(f"'{writer}' writes the table {table} too. Rename one.")
            changes = compare(layer, table, files, held, context)
        except LayerError as error:
            plan.errors.append(Remark(name, str(error)))
            continue
        if reason := changes.reason():
            plan.tasks.append(_task(name, table, reason, changes))
        if layer.writing == "overwrite" and not changes.prunes:
            staying += [record.name for record in changes.vanished]
    if staying:
        plan.notes.append(Remark(name, remark_on_vanished(staying)))


def _is_orphan(name: str, layer: Layer, table: str, held: Holding, offer: Offer) -> bool:
    """Whether a table's file would be listed for this layer if it were still there."""
    return bool(held.records) and all(
        isinstance(offer.source, Files)
        and Path(record.href).is_relative_to(offer.source.path)
        and offer.source.matches(record.name)
        and table_name(name, layer, record.name) == table
        for record in held.records.values()
    )


def _task(name: str, table: str, reason: str, changes: Changes) -> Task:
    size = sum(load.file.size for load in changes.loads)
    return Task((name,), "load", table, reason, inputs=len(changes.loads), size=size or None)
