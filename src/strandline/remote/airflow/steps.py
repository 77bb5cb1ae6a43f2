"""What the steps of the DAG do: plan in stages, run a batch of tasks, and send alerts."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from pydantic import Field, PositiveInt, TypeAdapter

from strandline.core import planning
from strandline.core.alerts import Ending, tell
from strandline.core.context import Context, Options
from strandline.core.executing import begin_run
from strandline.core.plan import Plan
from strandline.core.project import Project, load_project
from strandline.core.running import run_plan
from strandline.errors import StrandlineError
from strandline.layers.veda import VedaConfig, veda_project
from strandline.remote import packing
from strandline.remote.airflow.stages import STAGES, in_stages
from strandline.remote.worker import work
from strandline.settings import Settings
from strandline.settings.validation import checked
from strandline.tasks import Observer, Ref, Result, Task

log = logging.getLogger("airflow.task")

_VEDA_OPTIONS = ("force", "allow_shrink")


class DagRunConfig(Settings):
    """A run's configuration, where it is not a VEDA config."""

    names: tuple[str, ...] = Field((), description="Products or sources, in place of the DAG's.")
    days: PositiveInt | None = Field(None, description="As `run --days`.")
    force: bool = Field(False, description="As `run --force`.")
    allow_shrink: bool = Field(False, description="As `run --allow-shrink`.")


def plan_stages(file: str, choice: Mapping[str, Any], conf: Mapping[str, Any]) -> dict[str, Any]:
    """Each stage's batches of packed tasks, the errors that planning found, and what it took in."""
    if is_veda := _is_veda(conf):
        options = _veda_options(conf)
        project = _veda_project(file, conf)
        plan = planning.plan(project, force=options.force, allow_shrink=options.allow_shrink)
    else:
        asked = checked(DagRunConfig, conf, "The run's configuration: ").model_dump(
            exclude_unset=True
        )
        plan = planning.plan(load_project(file), **{**choice, **asked})

    def pack(task: Task) -> str:
        return json.dumps(task.to_json()) if is_veda else packing.pack(task, plan.context)

    for note in plan.notes:
        log.warning("%s: %s", note.product, note.message)
    with closing(plan.context):
        begin_run(plan)
        packed = {
            stage: [list(map(pack, batch)) for batch in batches]
            for stage, batches in zip(STAGES, in_stages(plan), strict=True)
        }
    errors = [f"{error.product}: {error.message}" for error in plan.errors]
    return packed | {"errors": errors, "refs": [list(ref) for ref in plan.refs]}


def run_batch(file: str, batch: Iterable[str], conf: Mapping[str, Any], threads: int) -> None:
    """Run every packed task of a batch, and then raise if any failed."""
    observer = _Log()
    results = [
        _load(file, conf, each, threads, observer)
        if _is_veda(conf)
        else work(each, threads=threads, observer=observer)
        for each in batch
    ]
    outcomes = (outcome for result in results for outcome in result.outcomes)
    if failures := [f"{o.product}: {o.message}" for o in outcomes if o.status == "failed"]:
        raise StrandlineError("\n".join(failures))


def send_alerts(
    file: str,
    choice: Mapping[str, Any],
    conf: Mapping[str, Any],
    planned: Mapping[str, Any] | None,
    has_failed: bool,
) -> None:
    """Tell the project's `notify` addresses of a run. `planned` is None if planning failed."""
    if _is_veda(conf) or not (project := load_project(file)).notify:
        return
    if planned:
        refs = [Ref(*each) for each in planned["refs"]]
    else:
        refs = planning.chosen_refs(project, choice["names"], choice["only"], choice["sources"])
    # A worker that was killed, or could not write, has left no receipt.
    error = "a task of its DAG failed, and left no cause. See the task's log in Airflow."
    ending = Ending(error, is_vague=True) if has_failed else Ending()
    if errors := tell(project, refs, {}, ending).errors:
        raise StrandlineError("\n".join(errors))


class _Log(Observer):
    def finished(self, result: Result) -> None:
        for line in result.lines():
            log.info(line)


def _load(
    file: str, conf: Mapping[str, Any], packed: str, threads: int, observer: Observer
) -> Result:
    """Run a task of a VEDA config, which has no project file and comes with each task's run."""
    context = Context(_veda_project(file, conf), _veda_options(conf))
    plan = Plan(context, tasks=[TypeAdapter(Task).validate_json(packed)])
    return run_plan(plan, threads=threads, observer=observer).results[0]


def _is_veda(conf: Mapping[str, Any]) -> bool:
    return bool(conf.keys() & VedaConfig.model_fields.keys())


def _veda_options(conf: Mapping[str, Any]) -> Options:
    """The options of `run` that are given beside a VEDA config's own keys."""
    given = {key: conf[key] for key in _VEDA_OPTIONS if key in conf}
    asked = checked(DagRunConfig, given, "The run's configuration: ")
    return Options(force=asked.force, allow_shrink=asked.allow_shrink)


def _veda_project(file: str, conf: Mapping[str, Any]) -> Project:
    around = load_project(file)
    config = {key: value for key, value in conf.items() if key not in _VEDA_OPTIONS}
    return veda_project(config, database=around.database, cloudfront=around.cloudfront)
