"""An Airflow 3 DAG that plans, maps over the tasks and publishes.

Airflow parses a DAG file every few seconds, so the project is read only once a run has begun.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from strandline.errors import StrandlineError
from strandline.remote.airflow.stages import STAGES


def make_dag(
    project: str | os.PathLike[str],
    dag_id: str,
    names: Sequence[str] = (),
    *,
    only: bool = False,
    sources: bool = False,
    crons: Sequence[str] = (),
    config: str | os.PathLike[str] | None = None,
    threads: int = 1,
    **dag_options: Any,
) -> Any:
    """Declare a DAG for a project file. `names`, `only` and `sources` are those of `plan`.

    With `config`, the file of a VEDA config, the DAG loads that, on the config's `schedule`.
    `threads` is for each task, of which Airflow runs several at once. `dag_options` are Airflow's.
    """
    from airflow.sdk import DAG, get_current_context, task
    from airflow.timetables.trigger import MultipleCronTriggerTimetable

    file, choice = os.fspath(project), {"names": list(names), "only": only, "sources": sources}
    veda: dict[str, Any] = json.loads(Path(config).read_bytes()) if config else {}
    if not crons and veda.get("schedule"):
        crons = [veda["schedule"]]

    def configuration() -> dict[str, Any]:
        return veda | dict(get_current_context()["dag_run"].conf or {})

    def plan() -> dict[str, Any]:
        from strandline.remote.airflow.steps import plan_stages

        return plan_stages(file, choice, configuration())

    def batches(planned: dict[str, Any], stage: str) -> Any:
        return planned[stage]

    def work(batch: list[str]) -> None:
        from strandline.remote.airflow.steps import run_batch

        run_batch(file, batch, configuration(), threads)

    def check_plan(planned: dict[str, Any]) -> None:
        if planned["errors"]:
            raise StrandlineError("\n".join(planned["errors"]))

    def note_failure() -> bool:
        return True

    def notify(planned: dict[str, Any] | None, has_failed: bool | None) -> None:
        from strandline.remote.airflow.steps import send_alerts

        send_alerts(file, choice, configuration(), planned, bool(has_failed))

    def fail_run() -> None:
        raise StrandlineError("A task failed, and the others went on. Its log says why.")

    usual = {
        "schedule": MultipleCronTriggerTimetable(*crons, timezone="UTC") if crons else None,
        "start_date": datetime(2025, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "tags": ["strandline"],
    }
    with DAG(dag_id, **(usual | dag_options)) as dag:
        planned = task(plan, multiple_outputs=False)()
        stages: list[Any] = []
        for stage in STAGES:
            listed = task(batches, task_id=f"list_{stage}")(planned, stage)
            step = task(work, task_id=stage, trigger_rule="all_done").expand(batch=listed)
            step.set_upstream(stages)
            stages.append(step)
        # A run takes the state of its last tasks, and `publish` can succeed after a failure.
        watcher = task(fail_run, trigger_rule="one_failed", retries=0)()
        steps = [planned, task(check_plan, retries=0)(planned), *stages]
        # `fail_run` has to stay a last task, so another tells `notify` of a failure.
        has_failed = task(note_failure, trigger_rule="one_failed")()
        alerts = task(notify, trigger_rule="all_done")(planned, has_failed)
        for each in (watcher, has_failed, alerts):
            each.set_upstream(steps)
    return dag
