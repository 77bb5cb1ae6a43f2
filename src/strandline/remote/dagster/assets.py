"""A project as Dagster's assets, jobs and schedules."""

# No postponed annotations here: Dagster reads those of an asset's function.
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import dagster as dg

from strandline.core.context import Context
from strandline.core.plan import Plan
from strandline.core.planning import plan
from strandline.core.project import Project
from strandline.core.running import run_plan
from strandline.core.status import status_lines
from strandline.core.status_line import StatusLine
from strandline.remote.jobs import Job, identifier, jobs_of, staggered
from strandline.series.ingest.fetch_task import task_key
from strandline.series.ingest.planning import plan_sources
from strandline.series.queries import ReadingsQuery, project_queries
from strandline.tasks import Observer, Outcome, Planned, Ref, Result

_UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED")]


class BuildConfig(dg.Config):
    """The options of `run` that can be set for products in Dagster's launchpad."""

    days: int | None = None
    force: bool = False
    allow_shrink: bool = False


def build_definitions(project: Project, threads: int | None) -> dg.Definitions:
    queries, jobs = project_queries(project), staggered(jobs_of(project))
    services: dict[str, list[ReadingsQuery]] = {}
    for query in queries:
        services.setdefault(task_key(query), []).append(query)
    assets: list[Any] = [_readings(project, each, threads) for each in services.values()]
    assets += _watched(project)
    declared, schedules = [], []
    for job, name in zip(jobs, _op_names(jobs), strict=True):
        if job.loads_sources:
            keys = {_source_key(task_key(query)) for query in queries if query.label in job.names}
        else:
            assets.append(_products(project, job, f"build_{name}", queries, threads))
            keys = set(assets[-1].keys)
        selection = dg.AssetSelection.assets(*sorted(keys))
        declared.append(dg.define_asset_job(f"{name}_job", selection))
        if job.crons:
            schedules.append(
                dg.ScheduleDefinition(
                    name=f"{name}_schedule",
                    job=declared[-1],
                    cron_schedule=[str(cron) for cron in job.crons],
                    execution_timezone="UTC",
                    should_execute=_is_idle(declared[-1].name),
                )
            )
    return dg.Definitions(assets=assets, jobs=declared, schedules=schedules)


def _op_names(jobs: Sequence[Job]) -> Iterator[str]:
    """A distinct identifier for each job: `a-b` and `a.b` would otherwise share one."""
    taken = set()
    for job in jobs:
        name = identifier(job.name)
        while name in taken:
            name += "_"
        taken.add(name)
        yield name


def _is_idle(job: str) -> Any:
    """A schedule's condition: that no run of the job is queued or under way."""

    def is_idle(context: dg.ScheduleEvaluationContext) -> bool:
        return not context.instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=_UNDER_WAY))

    return is_idle


def _source_key(signature: str) -> dg.AssetKey:
    return dg.AssetKey(["sources", signature])


def _readings(
    project: Project, queries: Sequence[ReadingsQuery], threads: int | None
) -> dg.AssetsDefinition:
    """The asset that loads one service or folder, however many names and products use it."""
    signature, labels = task_key(queries[0]), list(dict.fromkeys(query.label for query in queries))
    key = _source_key(signature)
    readers = {dg.AssetKey(query.product) for query in queries if query.product}

    @dg.multi_asset(
        name=f"load_{identifier(signature)}",
        specs=[dg.AssetSpec(key, group_name="sources", description=", ".join(labels))],
        check_specs=[dg.AssetCheckSpec("loaded", asset=key)],
    )
    def load(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        planned = Plan(Context(project), labels, refs=[Ref("sources", each) for each in labels])
        plan_sources(planned, labels, (), force=False)
        # Sources written in place share a label, which is their type.
        planned.tasks = [task for task in planned if task.key == signature]
        report = run_plan(planned, threads=threads, observer=_Log(context))
        failures = [outcome.message for outcome in report.failures]
        if not report.results:
            failures += [error.message for error in planned.errors]
        else:
            failures += _unsent(planned)
        # Dagster would skip the run's products, which can be built from what is stored.
        if failures and readers.isdisjoint(context.job_def.asset_layer.executable_asset_keys):
            raise dg.Failure("\n".join(failures))
        named = [label for label in labels if label in project.sources]
        lines = _status(project, named) if named else []
        counts = {f"series in {line.name}": line.count for line in lines if line.role == "source"}
        check = dg.AssetCheckResult(passed=not failures, description="\n".join(failures))
        yield dg.MaterializeResult(
            asset_key=key, metadata=_done(report.outcomes) | counts, check_results=[check]
        )

    return load


def _listed(project: Project, name: str) -> dict[dg.AssetKey, str]:
    """The asset key and label of each source of granules or vector files that a product lists."""
    product, found = project.products[name], {}
    loaded = [source for need in product.needs() for source in need.sources]
    for reference in (each for each in product.inputs() if each not in loaded):
        if source := project.sources.get(reference) if isinstance(reference, str) else reference:
            label = reference if isinstance(reference, str) else source.type
            found[_source_key(f"{source.type}-{source.identity()[:8]}")] = label
    return found


def _watched(project: Project) -> list[dg.AssetSpec]:
    """Assets for the listed sources. Nothing is stored of them, so they are never materialised."""
    found = {key: label for n in project.products for key, label in _listed(project, n).items()}
    return [dg.AssetSpec(key, group_name="sources", description=found[key]) for key in found]


def _asset_of(ref: Ref) -> dg.AssetKey:
    return dg.AssetKey(["publications", ref.name, ref.part] if ref.part else ref.name)


def _specs(project: Project, name: str, queries: Iterable[ReadingsQuery]) -> Iterator[dg.AssetSpec]:
    """The asset specs of a product and of its publications."""
    product = project.products[name]
    reads = {_source_key(task_key(query)) for query in queries if query.product == name}
    reads |= {dg.AssetKey(up) for up in product.products_read(project)}
    yield dg.AssetSpec(
        name,
        deps=sorted(reads | _listed(project, name).keys()),
        description=product.description,
        group_name="products",
        skippable=True,
    )
    for part in product.publications(name, project):
        key = _asset_of(Ref("products", name, part))
        yield dg.AssetSpec(key, deps=[name], group_name="publications", skippable=True)


def _products(
    project: Project, job: Job, op_name: str, queries: Sequence[ReadingsQuery], threads: int | None
) -> dg.AssetsDefinition:
    """One step for a job's products, so that those which share granules fetch them once."""
    specs = {name: list(_specs(project, name, queries)) for name in job.names}
    owners = {spec.key: name for name in specs for spec in specs[name]}

    @dg.multi_asset(name=op_name, specs=[s for n in specs for s in specs[n]], can_subset=True)
    def build(
        context: dg.AssetExecutionContext, config: BuildConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        chosen = [key for key in owners if key in context.selected_asset_keys]
        names = list(dict.fromkeys(owners[key] for key in chosen))
        planned = plan(project, names, only=True, **config.model_dump())
        narrowed = (
            replace(task, products=tuple(r.name for r in task.refs if _asset_of(r) in chosen))
            for task in planned
        )
        planned.tasks = [task for task in narrowed if task.products]
        planned.refs = [ref for ref in planned.refs if _asset_of(ref) in chosen]
        outcomes: dict[dg.AssetKey, list[Outcome]] = {key: [] for key in chosen}
        for result in run_plan(planned, threads=threads, observer=_Log(context)).results:
            for outcome in result.outcomes:
                outcomes[_asset_of(Ref("products", outcome.product, result.task.part))].append(
                    outcome
                )
        lines = {line.name: line for line in _status(project, names) if line.role == "product"}
        failures = []
        for key in chosen:
            name = owners[key]
            whys = [error.message for error in planned.errors if error.product == name]
            whys += [outcome.message for outcome in outcomes[key] if outcome.status == "failed"]
            failures += [f"{key.to_user_string()}: {why}" for why in whys]
            if not whys:
                metadata = _done(outcomes[key]) | _held(lines[name])
                yield dg.MaterializeResult(asset_key=key, metadata=metadata)
        if failures := failures + _unsent(planned):
            raise dg.Failure("\n".join(failures))

    return build


def _unsent(planned: Plan) -> list[str]:
    """Why a run's alerts could not be sent."""
    return [error.message for error in planned.errors if error.product == "notify"]


def _status(project: Project, names: Sequence[str]) -> list[StatusLine]:
    with closing(Context(project)) as context:
        return status_lines(context, names)


def _done(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """An asset's metadata on what this run did."""
    said = "; ".join(outcome.message for outcome in outcomes[:20]) or "up to date"
    return {"tasks_done": sum(outcome.status == "done" for outcome in outcomes), "result": said}


def _held(line: StatusLine) -> dict[str, Any]:
    """An asset's metadata on what is now stored."""
    known = {"count": line.count, "unit": line.unit, "newest": line.newest}
    return known | {"missing_sources": dg.MetadataValue.json(line.missing_sources)}


class _Log(Observer):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        self._log = context.log

    def planned(self, plan: Planned) -> None:
        for note in plan.notes:
            self._log.warning(f"{note.product}: {note.message}")

    def finished(self, result: Result) -> None:
        for line in result.lines():
            self._log.info(line)
