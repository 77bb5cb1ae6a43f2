"""Runs plans. One failed task does not stop the others."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from strandline import planning
from strandline.context import Context
from strandline.errors import ProjectError, StoreError, explain
from strandline.project import Project
from strandline.scratch import sweep
from strandline.settings import suggest
from strandline.store.base import LOCKS
from strandline.tasks import Observer, Outcome, Plan, Report, Result, Task

log = logging.getLogger(__name__)

PLACES = ("local", "dask", "maap")


def run(
    what: Project | Plan,
    names: str | Iterable[str] = (),
    *,
    on: str = "local",
    scheduler: str | None = None,
    wait: bool = True,
    threads: int | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Report:
    """Run a plan, or plan a project and run that; `names` and `options` are those of `plan`.

    Failures are in the report, not raised. `threads` defaults to every usable core. `on` is
    "local", "dask" (a new local cluster, or that of `scheduler`) or "maap", where `wait` may be
    turned off.
    """
    if isinstance(what, Plan) and (names or options):
        raise ProjectError("A plan already has its names and options. Give them to plan().")
    if on not in PLACES:
        raise ProjectError(f"Cannot run on '{on}'. {suggest(on, PLACES)}")
    if (scheduler and on != "dask") or not (wait or on == "maap"):
        raise ProjectError("--scheduler goes with --on dask, and --no-wait with --on maap.")
    names = [names] if isinstance(names, str) else list(names)
    with access(what, names, on=on, only=options.get("only", False)), ExitStack() as stack:
        plan = what if isinstance(what, Plan) else planning.plan(what, names, **options)
        context = stack.enter_context(closing(plan.context))
        context.threads, context.observer = threads, observer or Observer()
        context.observer.planned(plan)
        sweep_scratch(context)
        if on == "maap":
            from strandline.remote.maap.submitting import run_on_maap

            return Report(plan, run_on_maap(plan, wait))
        if on == "dask" and plan.tasks:
            from strandline.remote.dask import run_on_dask

            return Report(plan, run_on_dask(plan, scheduler))
        return Report(plan, [run_task(task, context) for task in plan.tasks])


def access(
    what: Project | Plan, names: Iterable[str] = (), *, on: str, only: bool = False
) -> AbstractContextManager[None]:
    """The credentials that a place lends. Planning reads the store, so plan within this block."""
    if on != "maap":
        return nullcontext()
    from strandline.remote.maap.submitting import workspace_access

    if isinstance(what, Plan):
        return workspace_access(what.context.project, what.products)
    return workspace_access(what, planning.chosen_products(what, list(names), only))


def sweep_scratch(context: Context) -> None:
    for root in {context.scratch_root, context.store.scratch_root()}:
        sweep(root)


def backfill(
    project: Project,
    names: str | Iterable[str],
    first: date | str,
    last: date | str,
    *,
    threads: int | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Report:
    """Run `plan_backfill`: bring past days up to date, both ends included."""
    plan = planning.plan_backfill(project, names, first, last, **options)
    return run(plan, threads=threads, observer=observer)


def run_task(task: Task, context: Context) -> Result:
    began = time.perf_counter()
    writers = task.products if task.of == "products" else ()
    barred = {name: why for name in writers if (why := _why_unwritable(name, context))}
    able = tuple(name for name in task.products if name not in barred)
    doing = replace(task, products=able, inputs=0) if able and barred else task
    context.observer.started(doing)
    outcomes = [Outcome(name, "failed", why) for name, why in barred.items()]
    outcomes += _execute(doing, context) if able else []
    result = Result(doing, tuple(outcomes), round(time.perf_counter() - began, 3))
    context.observer.finished(result)
    return replace(result, task=task)


def _execute(task: Task, context: Context) -> list[Outcome]:
    try:
        if task.of == "sources":
            from strandline.series.loading import load

            return load(task, context)
        products = {name: context.project.products[name] for name in task.products}
        return products[task.products[0]].execute(products, task, context)
    except Exception as error:
        log.debug("%s failed", task.id, exc_info=True)
        return [Outcome(name, "failed", explain(error)) for name in task.products]


def _why_unwritable(product: str, context: Context) -> str | None:
    """Find out before hours of work, and once a run, that their result could not be stored."""

    def trouble(prefix: str) -> str | None:
        try:
            context.store.check_writable(prefix)
        except StoreError as error:
            return str(error)
        return None

    folder = context.project.products[product].folder(product)
    for prefix in (folder, LOCKS) if folder else ():
        if why := context.once(("writable", prefix), partial(trouble, prefix)):
            return why
    return None
