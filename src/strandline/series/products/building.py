"""Builds derived products that are made from the same readings, each whole or not at all."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from strandline.core import guard
from strandline.errors import explain
from strandline.series.products.staleness import (
    SelectionSnapshot,
    metadata_for,
    stored_metadata,
    why_rebuild,
)
from strandline.series.storage.tables import Tables
from strandline.settings import suggest
from strandline.store.database.schema import stored_name
from strandline.tasks import Outcome, counted, some_of
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.products.base import Derived, SiteProduct
    from strandline.series.products.pooling import SiteRecords
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection

log = logging.getLogger(__name__)


def build(products: Mapping[str, Derived], context: Context) -> list[Outcome]:
    database = context.database
    first = next(iter(products.values()))
    readings = SelectionSnapshot.of(first, context)
    if readings.selection.flag():
        readings = SelectionSnapshot.of(first, context)
    outcomes: dict[str, Outcome] = {}

    @contextmanager
    def apart(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.debug("%s failed", name, exc_info=True)
            outcomes[name] = Outcome(name, "failed", explain(error), readings.notes())

    due = {}
    for name, product in products.items():
        with apart(name):
            wanted = metadata_for(name, product, readings, context)
            stored = stored_metadata(name, database)
            if why_rebuild(stored, wanted, context.options.force):
                if product.sources:
                    _refuse_to_empty(name, stored, readings.selection, context)
                due[name] = wanted
                continue
            if stored != wanted:
                _annotate(name, wanted, context)
            outcomes[name] = Outcome(name, "skipped", "already current", readings.notes())
    if due:
        from strandline.series.products.staged import StagedTable

        Tables(database).upgrade()
        with scratch_folder(context.scratch_root) as scratch:
            staged_tables = {name: StagedTable(stored_name(name), scratch / name) for name in due}
            for staged in staged_tables.values():
                staged.folder.mkdir()
            pairs = [
                (products[name].as_site_product(), staged) for name, staged in staged_tables.items()
            ]
            sharing = [(each, staged) for each, staged in pairs if each]
            _fill_together(sharing, readings.selection, context)
            for name, staged in staged_tables.items():
                with apart(name):
                    if staged.error:
                        raise staged.error
                    products[name].fill(staged, readings.selection, context)
                    message = counted(_store(name, staged, due[name], context), "row")
                    notes = (*readings.notes(), *staged.notes)
                    output = f"{database.label}#{staged.name}"
                    outcomes[name] = Outcome(name, "done", message, notes, output)
    return [outcomes[name] for name in products]


def _refuse_to_empty(
    name: str, stored: dict[str, Any] | None, selection: Selection, context: Context
) -> None:
    """Ask the guard before a source that suddenly matches nothing empties a product."""
    stamp = context.database.stamp(stored_name(name))
    if not (stored and stamp and (rows := stamp.metadata.get("rows"))):
        return
    now = [each.source for each in selection.states()]
    had = [each["source"] for each in stored["sources"] if each["state"] == "loaded"]
    lost = [label for label in now if label in had and not selection.has_series(label)]
    if lost or not selection.series:
        why = (
            f"nothing that is stored of {some_of(lost or now) or 'its sources'} matches it any "
            f"more, so its table keeps its {counted(rows, 'row')}. Check their parameters, sites "
            "and areas."
        )
        guard.require(guard.Removal("missing", rows, 0, why), context.options)


def _annotate(name: str, metadata: dict[str, Any], context: Context) -> None:
    with context.database.transaction(lock=stored_name(name)):
        if not why_rebuild(stored_metadata(name, context.database), metadata, force=False):
            stamp = context.database.stamp(stored_name(name))
            rows = {"rows": stamp.metadata["rows"]} if stamp else {}
            context.database.annotate(stored_name(name), metadata | rows)


def _store(name: str, staged: StagedTable, metadata: dict[str, Any], context: Context) -> int:
    from strandline.series.products.staged import ID
    from strandline.store.database.batches import numbered

    with context.database.transaction(lock=staged.name):
        stored_metadata(name, context.database)  # Someone may have taken the name meanwhile.
        batches = numbered(staged.filled_batches(), ID, 1)
        return context.database.rebuild(staged.table, batches, metadata)


def _fill_together(
    pairs: Sequence[tuple[SiteProduct, StagedTable]], selection: Selection, context: Context
) -> None:
    """Fill staged tables in one pass. One that fails keeps its error, and the rest go on."""
    if not pairs:
        return
    from strandline.series.products import pooling
    from strandline.series.products.scan import narrowed, scan
    from strandline.series.products.staged import POOLED, SITE

    pool = pairs[0][0].pool  # Only products that pool alike share a pass.
    wells = pooling.wells_of(pool, context.database) if pool else {}
    groups = pooling.by_site(selection.series, wells, selection.need.labels)
    leading = SITE | POOLED if pool else SITE
    stored = sorted({series.parameter for series in selection.series})
    for product, staged in pairs:
        staged.columns = leading | product.columns(list(product.parameter) or stored)
    by_sample = {name for name in stored if any(each.needs_samples(name) for each, _ in pairs)}
    sampled = {each.id for each in selection.series if each.parameter in by_sample}
    fractions: set[str | None] = set()
    minding = any(product.needs_set_aside for product, _ in pairs)
    chunks = scan(context.database, selection, groups, sampled=sampled, with_set_aside=minding)
    with closing(chunks):
        for sites in chunks:
            fractions.update(each.of.fraction for site in sites for each in site if len(each))
            if selection.fractions:
                sites = [narrowed(site, selection.includes) for site in sites]
            described = [pooling.described(site, wells if pool else None) for site in sites if site]
            for product, staged in pairs:
                try:
                    if not staged.error:
                        staged.add_rows(_rows(product, staged, described))
                except Exception as error:
                    staged.error = error
    named = [name for names in selection.fractions.values() for name in names]
    for product, staged in pairs:
        try:
            staged.notes += product.notes(staged, stored)
        except Exception as error:
            staged.error = staged.error or error
        staged.notes += _unmatched([*dict.fromkeys([*product.fraction, *named])], fractions)


def _unmatched(wanted: Sequence[str], found: set[str | None]) -> list[str]:
    stated = sorted(filter(None, found))
    return [
        f"no reading has the fraction '{name}'. "
        + (suggest(name, stated) if stated else "None states one, so ask for none.")
        for name in wanted
        if found and name not in found
    ]


def _rows(
    product: SiteProduct, staged: StagedTable, sites: list[SiteRecords]
) -> Iterator[tuple[Any, ...]]:
    from strandline.series.products.scan import narrowed
    from strandline.series.products.staged import POOLED, SITE

    leading = SITE | POOLED if product.pool else SITE
    own = [column for column in staged.columns if column not in leading]
    for site, apart, merged in sites:
        records = merged if product.merges_sites else apart
        if product.fraction:
            records = narrowed(records, lambda _, fraction: fraction in product.fraction)
        if records:
            for row in product.rows(records):
                yield (*site, *map(row.get, own))
