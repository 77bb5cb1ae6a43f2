"""Runs plans. One failed task does not stop the others."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable

from strandline import planning
from strandline.context import Context
from strandline.errors import ProjectError, explain
from strandline.project import Project
from strandline.scratch import sweep
from strandline.tasks import Observer, Outcome, Plan, Report, Result, Task

log = logging.getLogger(__name__)


def run(
    what: Project | Plan,
    names: str | Iterable[str] = (),
    *,
    threads: int | None = None,
    observer: Observer | None = None,
    **options: bool,
) -> Report:
    """Run a plan, or plan a project and run that; `names` and `options` are those of `plan`.

    Failures are in the report, not raised. `threads` defaults to every usable core.
    """
    if isinstance(what, Plan) and (names or options):
        raise ProjectError("A plan already has its names and options. Give them to plan().")
    plan = what if isinstance(what, Plan) else planning.plan(what, names, **options)
    context = plan.context
    context.threads, context.observer = threads, observer or Observer()
    context.observer.planned(plan)
    for root in {context.scratch_root, context.store.scratch_root()}:
        sweep(root)
    return Report(plan, [run_task(task, context) for task in plan.tasks])


def run_task(task: Task, context: Context) -> Result:
    context.observer.started(task)
    began = time.perf_counter()
    products = {name: context.project.products[name] for name in task.products}
    try:
        outcomes = products[task.products[0]].execute(products, task, context)
    except Exception as error:
        log.debug("%s failed", task.id, exc_info=True)
        outcomes = [Outcome(name, "failed", explain(error)) for name in task.products]
    result = Result(task, tuple(outcomes), round(time.perf_counter() - began, 3))
    context.observer.finished(result)
    return result
