"""Plans one task for each service or folder of readings. No service is contacted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from strandline.core.plan import Plan
from strandline.errors import DatabaseError, ProjectError, explain
from strandline.series.ingest.fetch_task import (
    FetchTask,
    ahead_note,
    is_chosen,
    never_loaded,
    shown,
    shown_range,
    starts,
    task_key,
)
from strandline.series.ingest.files import list_files, records
from strandline.series.ingest.identity import bindings, stored_queries
from strandline.series.ingest.inventory import WritableInventory
from strandline.series.ingest.rules import why_flag
from strandline.series.queries import ReadingsQuery, drop_covered
from strandline.series.storage.stored import watermarks
from strandline.series.storage.tables import LOADED
from strandline.series.storage.windows import chunk_length, cut
from strandline.sources.readings import ServiceSource
from strandline.tasks import Remark, Task, counted, some_of


def plan_sources(
    plan: Plan,
    sources: Collection[str],
    products: Collection[str],
    *,
    force: bool,
    unforced: Collection[str] = (),
) -> None:
    """Add the tasks that load these sources, and what these products need of theirs.

    `unforced` are sources that are loaded only because another is computed from them.
    """
    options = plan.context.options
    try:
        queries = stored_queries(plan.context)
    except DatabaseError as error:
        plan.errors += [Remark(ref.name, str(error)) for ref in plan.refs if ref.role == "sources"]
        return
    chosen = [
        query for query in queries if is_chosen(query, {"sources": sources, "products": products})
    ]
    chosen = [query for query in chosen if not query.source.sources_read()]
    services = {query.address: query for query in chosen}
    fetched = sum(isinstance(query.source, ServiceSource) for query in services.values())
    if options.sites and not fetched:
        raise ProjectError("--site is for services of readings. Files are always read whole.")
    for address, first in services.items():
        mine = [query for query in chosen if query.address == address]
        named = sorted({query.label for query in mine if query.label in sources})
        arguments: dict[str, Any] = {
            "sources": named,
            "products": sorted({a.product for a in mine if a.product and a.label not in named}),
            "force": force and not all(query.label in unforced for query in mine),
            "sites": list(options.sites),
            "sites_shared": bool(options.sites) and fetched > 1,
        }
        if options.period:
            arguments |= {"from": str(options.period.first), "to": str(options.period.last)}
        task = FetchTask(
            [query for query in queries if query.address == address],
            {key: value for key, value in arguments.items() if value},
        )
        binding = bindings(plan.context)[address]
        if binding.problem:
            plan.errors += [Remark(label, binding.problem) for label in task.labels]
            continue
        try:
            plan.fetches.update(asked=len(mine), made=len(drop_covered(mine)))
            inventory = WritableInventory(plan.context.database, task.queries)
            if isinstance(first.source, ServiceSource):
                _plan_service(plan, task, inventory)
            elif binding.is_entangled:
                _add(plan, task, "read", "its readings are parted from another source's")
            elif binding.excluded:
                _add(plan, task, "read", f"{counted(len(binding.excluded), 'file')} left out")
            else:
                _plan_files(plan, task, inventory)
        except Exception as error:
            plan.errors += [Remark(label, explain(error)) for label in task.labels]


def _add(plan: Plan, task: FetchTask, action: str, reason: str, **amounts: Any) -> None:
    key, arguments = task_key(task.queries[0]), dict(task.arguments)
    plan.tasks.append(
        Task(task.labels, action, key, reason, of="sources", arguments=arguments, **amounts)
    )


def _length(lookback: timedelta) -> str:
    hours = lookback / timedelta(hours=1)
    return f"{hours / 24:g}d" if hours >= 24 else f"{hours:g}h"


def _plan_service(plan: Plan, task: FetchTask, inventory: WritableInventory) -> None:
    made = drop_covered(task.chosen)
    by_query = {
        query: {
            e.id for e in inventory.matching(query) if not task.sites or e.site.site in task.sites
        }
        for query in made
    }
    ids = set().union(*by_query.values())
    newest = watermarks(inventory.database, ids)
    marks = inventory.watermarks_among(newest)
    sources = [query.source for query in task.chosen if isinstance(query.source, ServiceSource)]
    start = min(source.start or source.earliest for source in sources)
    origin = f"from {shown(start)} (start)" if all(s.start for s in sources) else "all history"
    receipts = inventory.database.receipts("readings/")
    parts = []
    if new := [query for query in made if not by_query[query]]:
        was_empty = all(receipts.get(query.receipt) == LOADED for query in new)
        parts.append(f"{_subject(new)} {'empty so far' if was_empty else 'never loaded'}: {origin}")
    unmarked = ids - set(marks)
    if task.period:
        unmarked = never_loaded(inventory, task, unmarked)
    if empty := unmarked - set(newest):
        parts.append(f"{len(empty):,} series with no readings yet: {origin}")
    if floors := [floor for id_ in unmarked - empty if (floor := inventory.series[id_].floor)]:
        since = shown_range(floors)
        parts.append(f"{len(floors):,} series with only backfilled readings: from {since} (start)")

    if task.period:
        first, end = task.period
        chunks = counted(len(cut(first, end, chunk_length(sources[0]))), "chunk")
        where = f" at {some_of(list(task.sites))}" if task.sites else ""
        days = f"{task.arguments['from']} to {task.arguments['to']}{where}, in {chunks}"
        reason = f"first the normal load ({'; '.join(parts)}), then {days}" if parts else days
        _add(plan, task, "backfill", reason)
        if ahead := [mark for mark in marks.values() if mark < end]:
            plan.notes.append(Remark(task.labels[0], ahead_note(ahead)))
        if inventory.sites and (unknown := [s for s in task.sites if s not in inventory.sites]):
            plan.notes.append(Remark(task.labels[0], f"no site {some_of(unknown)} is stored."))
        return
    if marks:
        begin = starts(inventory, task, marks)
        lookback = _length(max(source.lookback for source in sources))
        why = f"watermark {shown_range(list(marks.values()))} less {lookback}"
        why += ", and what was modified since" * sources[0].has_modified_filter
        since = shown_range([begin[id_] for id_ in marks])
        parts.insert(
            0, f"{len(marks):,} series from {since} ({'forced' if task.is_forced else why})"
        )
    parts += filter(None, [why_flag(inventory, task.queries)])
    _add(plan, task, "fetch", "; ".join(parts))


def _subject(queries: list[ReadingsQuery]) -> str:
    names = (
        f"{query.parameter} in {query.area}" if query.area else str(query.parameter)
        for query in queries
    )
    return some_of(list(dict.fromkeys(names)))


def _plan_files(plan: Plan, task: FetchTask, inventory: WritableInventory) -> None:
    try:
        files = list_files(task)
    except Exception as error:
        # The run finds the same, and leaves the receipt from which products learn of it.
        plan.errors += [Remark(label, explain(error)) for label in task.labels]
        _add(plan, task, "read", "its files could not be listed")
        return
    known, receipts = records(inventory), inventory.database.receipts("readings/")
    due = [(why, each) for each in files if (why := each.why(known.get(each.name), task.is_forced))]
    if due:
        counts = Counter(why for why, _ in due)
        reason = ", ".join(f"{counted(count, 'file')} {why}" for why, count in counts.items())
        size = sum(each.readers[0][1].size or 0 for _, each in due)
        _add(plan, task, "read", reason, inputs=len(due), size=size or None)
    elif not inventory.is_as_declared():
        _add(plan, task, "read", "its name, site list or deployments changed")
    elif any(receipts.get(query.receipt) != LOADED for query in task.chosen):
        _add(plan, task, "read", "no file to read, which is not yet recorded")
    elif why := why_flag(inventory, task.queries):
        _add(plan, task, "flag", why)
    if gone := sorted(set(known) - {each.name for each in files}):
        note = f"no longer listed, and their readings are kept: {some_of(gone)}."
        plan.notes.append(Remark(task.labels[0], note))
