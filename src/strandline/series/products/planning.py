"""Plans for derived products: one task for those that are made from the same readings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from strandline.core.node import planning_for
from strandline.core.plan import Plan
from strandline.series.products.staleness import (
    SelectionSnapshot,
    metadata_for,
    readings_key,
    stored_metadata,
    why_rebuild,
)
from strandline.tasks import Remark, Task

if TYPE_CHECKING:
    from strandline.series.products.base import Derived

ACTION = "build"


def plan_builds(products: Mapping[str, Derived], plan: Plan) -> None:
    groups: dict[str, list[str]] = defaultdict(list)
    project = plan.context.project
    reads = {name: products.keys() & each.products_read(project) for name, each in products.items()}
    for name in TopologicalSorter(reads).static_order():
        with planning_for(name, plan):
            product = products[name]
            groups[readings_key(product) if product.as_site_product() else name].append(name)
    for names in groups.values():
        _plan_group({name: products[name] for name in names}, plan)


def _plan_group(products: Mapping[str, Derived], plan: Plan) -> None:
    context, first = plan.context, next(iter(products.values()))
    # What these tasks will bring is not known yet, so the build looks again when it runs.
    after = plan.ids_for(*first.need.labels, *first.products_read(context.project))
    readings, reasons = None, {}
    for name, product in products.items():
        with planning_for(name, plan):
            stored = stored_metadata(name, context.database)
            if stored is None or context.options.force or after:
                why_now = "forced" if context.options.force else "its inputs may change"
                reasons[name] = "not built yet" if stored is None else why_now
                continue
            readings = readings or SelectionSnapshot.of(product, context)
            wanted = metadata_for(name, product, readings, context)
            if why := why_rebuild(stored, wanted, context.options.force):
                reasons[name] = why
            elif stored != wanted:
                reasons[name] = "the state of its sources, or its description, changed"
            else:
                plan.notes += [Remark(name, note) for note in readings.notes()]
    if reasons:
        reason = "; ".join(dict.fromkeys(reasons.values()))
        key = ",".join(first.parameter) or "readings"
        plan.tasks.append(Task(tuple(reasons), ACTION, key, reason, after=after))
