"""Runs a plan. One failed task does not stop the others."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from strandline.core.executing import begin_run, claim_planned, run_task, sweep_scratch
from strandline.core.plan import Plan, Report
from strandline.tasks import Observer, Result


def run_here(plan: Plan) -> list[Result]:
    """Run a plan's tasks in this process, one after another."""
    return [run_task(task, plan.context) for task in plan.tasks]


def _starts_in_database(plan: Plan) -> bool:
    nodes, refs = plan.context.graph.nodes, plan.tasks[0].refs
    return not any(ref not in nodes or nodes[ref].uses_store(ref.name) for ref in refs)


def run_plan(
    plan: Plan,
    threads: int | None = None,
    observer: Observer | None = None,
    run_tasks: Callable[[Plan], list[Result]] = run_here,
) -> Report:
    """Claim a plan's outputs and have `run_tasks` run its tasks. Failures are in the report."""
    with closing(plan.context) as context:
        context.threads, context.observer = threads, observer or Observer()
        begin_run(plan)
        context.observer.planned(plan)
        sweep_scratch(context)
        results = []
        if plan.tasks:
            if run_tasks is not run_here or not _starts_in_database(plan):
                context.close()  # The first task that needs the database may be hours away.
            results = run_tasks(plan)
            claim_planned(plan)
    report = Report(plan, results)
    if context.project.notify:
        from strandline.core.alerts import after_run

        after_run(report)
    return report
