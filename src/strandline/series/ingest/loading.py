"""Runs the task of a service or a folder of readings, from the task and the project alone."""

from __future__ import annotations

from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from strandline.errors import DatabaseError, OwnershipError, ProjectError, explain
from strandline.series.ingest import registration
from strandline.series.ingest.fetch_task import FetchTask, task_key
from strandline.series.ingest.fetching import BatchFetcher
from strandline.series.ingest.file_load import FileLoad
from strandline.series.ingest.flagging import flag_after
from strandline.series.ingest.inventory import WritableInventory
from strandline.series.ingest.service_load import ServiceLoad
from strandline.series.queries import project_queries
from strandline.series.storage.tables import Tables
from strandline.series.storage.writing import WriterPool
from strandline.sources.readings import ServiceSource
from strandline.tasks import Outcome

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.tasks import Task


def load(task: Task, context: Context) -> list[Outcome]:
    database = context.database
    queries = [query for query in project_queries(context.project) if task_key(query) == task.key]
    if not FetchTask(queries, task.arguments).chosen:
        raise ProjectError("the project no longer asks for these readings. Plan again.")
    advanced = partial(context.observer.advanced, task)
    Tables(database).ensure()
    binding = registration.register(queries[0].address, context)
    if binding.problem:
        raise OwnershipError(binding.problem)
    queries = binding.stored_queries()
    fetch = FetchTask(queries, task.arguments)
    try:
        inventory = WritableInventory(database, queries)
        if task.action == "flag":
            outcomes = [Outcome(label, "done", "no file read") for label in fetch.labels]
        elif isinstance(queries[0].source, ServiceSource):
            with closing(WriterPool(context, inventory.service)) as writers:
                outcomes = ServiceLoad(inventory, fetch, BatchFetcher(writers, advanced)).run()
        else:
            outcomes = FileLoad(inventory, fetch, context, advanced).run()
    except Exception as error:
        with suppress(DatabaseError):
            for query in [] if fetch.period else fetch.chosen:
                database.put_receipt(query.receipt, explain(error))
        raise
    return flag_after(outcomes, inventory, queries)
