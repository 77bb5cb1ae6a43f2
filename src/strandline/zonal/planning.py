"""Plans the update of a zonal table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from strandline.mosaics.holds import READERS
from strandline.mosaics.planning import OUTDATED
from strandline.tasks import Remark, Task
from strandline.zonal.comparison import Comparison

if TYPE_CHECKING:
    from strandline.core.plan import Plan
    from strandline.zonal.product import Zonal


def plan_zonal(name: str, product: Zonal, plan: Plan) -> None:
    """Add an update if the table is behind, or its mosaic or its zones are about to change."""
    found = Comparison(name, product, plan.context)
    found.zones_version()  # A missing file stops the plan.
    found.days_to_drop()
    of_mosaic = [task for task in plan.tasks if product.mosaic in task.products and not task.part]
    # A day that is pruned for its quantity, and not for its age, takes its rows with it.
    builds = [t.id for t in of_mosaic if t.action == "build" or t.arguments == OUTDATED]
    loads = plan.ids_for(product.zones)
    reasons = [f"{product.mosaic} changes"] * bool(builds) + found.reasons()
    reasons += [f"{product.zones} changes"] * bool(loads and found.cogs)
    reasons += ["forced"] * any(map(found.is_forced, found.cogs))
    if not reasons:
        if not found.is_built:
            plan.notes.append(Remark(name, f"'{product.mosaic}' has no COGs yet."))
        return
    due = found.due(found.state.zones_digest)
    update = Task(
        (name,), "update", "periods", ", ".join(reasons), len(due), after=(*builds, *loads)
    )
    plan.tasks.append(update)
    expiring = [task for task in of_mosaic if name in task.arguments.get(READERS, ())]
    if expiring:
        _delay(expiring, update, plan)


def _delay(prunes: list[Task], update: Task, plan: Plan) -> None:
    """Make prunes, and all that follows them, wait for an update that needs their COGs."""
    waiting = {task.id for task in prunes}
    for task in plan.tasks:
        if waiting.intersection(task.after):
            waiting.add(task.id)
    if update.id not in waiting:
        later = [task for task in plan.tasks if task.id in waiting]
        plan.tasks[:] = [task for task in plan.tasks if task.id not in waiting] + [
            replace(task, after=(*task.after, update.id)) if task in prunes else task
            for task in later
        ]
