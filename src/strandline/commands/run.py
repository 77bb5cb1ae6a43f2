"""`run` and `backfill`: plan, and then run the tasks here, on Dask or on MAAP."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import date
from functools import partial

from strandline.core.context import Context, Options
from strandline.core.failures import record_result
from strandline.core.plan import Plan, Report
from strandline.core.planning import chosen_products, chosen_refs, make_plan, plan_backfill
from strandline.core.project import Project
from strandline.core.running import run_here, run_plan
from strandline.errors import ProjectError, explain
from strandline.settings import suggest
from strandline.tasks import Observer, Result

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
    only: bool = False,
    sources: bool = False,
    days: int | None = None,
    force: bool = False,
    allow_shrink: bool = False,
    replace_foreign: bool = False,
) -> Report:
    """Run a plan, or plan a project and run that. `plan` explains the arguments they share.

    Failures are in the report, not raised. `threads` defaults to every usable core. `on` is
    "local", "dask" (a new local cluster, or that of `scheduler`) or "maap", where `wait` may be
    turned off.
    """
    options = Options(force, allow_shrink, replace_foreign, days=days)
    if isinstance(what, Plan) and (names or only or sources or options != Options()):
        raise ProjectError("A plan already has its names and options. Give them to plan().")
    if on not in PLACES:
        raise ProjectError(f"Cannot run on '{on}'. {suggest(on, PLACES)}")
    if (scheduler and on != "dask") or not (wait or on == "maap"):
        raise ProjectError("--scheduler goes with --on dask, and --no-wait with --on maap.")
    names = [names] if isinstance(names, str) else list(names)
    context = what.context if isinstance(what, Plan) else Context(what, options)
    with (
        _alerting(what, names, only, sources),
        access(what, names, on=on, only=only),
        closing(context),
    ):
        plan = what if isinstance(what, Plan) else make_plan(context, names, only, sources)
        elsewhere = partial(_run_elsewhere, on=on, scheduler=scheduler, wait=wait)
        return run_plan(plan, threads, observer, run_here if on == "local" else elsewhere)


@contextmanager
def _alerting(what: Project | Plan, names: list[str], only: bool, sources: bool) -> Iterator[None]:
    """Tell the `notify` addresses of an error that stops a run, such as a lost scheduler."""
    project = what.context.project if isinstance(what, Plan) else what
    try:
        yield
    except ProjectError:  # A slip in the command, which would never be seen to recover.
        raise
    except Exception as error:
        if project.notify:
            from strandline.core.alerts import Ending, tell

            refs = (
                what.refs if isinstance(what, Plan) else chosen_refs(project, names, only, sources)
            )
            for problem in tell(project, refs, {}, Ending(explain(error))).errors:
                log.warning(problem)
        raise


def _run_elsewhere(plan: Plan, on: str, scheduler: str | None, wait: bool) -> list[Result]:
    if on == "maap":
        from strandline.remote.maap.submitting import run_on_maap

        results = run_on_maap(plan, wait)
    else:
        from strandline.remote.dask import run_on_dask

        results = run_on_dask(plan, scheduler)
    # A worker that died, or was never started, has left no receipt.
    for result in results:
        if any(outcome.status == "failed" for outcome in result.outcomes):
            record_result(result, plan.context)
    return results


def access(
    what: Project | Plan, names: Iterable[str] = (), *, on: str, only: bool = False
) -> AbstractContextManager[None]:
    """Borrow the credentials of the platform `on`. Plan within this block too."""
    if on != "maap":
        return nullcontext()
    from strandline.remote.maap.submitting import workspace_access

    if isinstance(what, Plan):
        return workspace_access(what.context.project, what.products)
    return workspace_access(what, chosen_products(what, list(names), only))


def backfill(
    project: Project,
    names: str | Iterable[str],
    first: date | str,
    last: date | str,
    *,
    threads: int | None = None,
    observer: Observer | None = None,
    only: bool = False,
    sites: str | Iterable[str] = (),
    force: bool = False,
    allow_shrink: bool = False,
    replace_foreign: bool = False,
) -> Report:
    """Run `plan_backfill`: bring past days up to date, both ends included."""
    plan = plan_backfill(
        project,
        names,
        first,
        last,
        only=only,
        sites=sites,
        force=force,
        allow_shrink=allow_shrink,
        replace_foreign=replace_foreign,
    )
    return run(plan, threads=threads, observer=observer)
