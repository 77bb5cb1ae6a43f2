"""The export of a mosaic's granules, with their footprints, as STAC GeoParquet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Self

from strandline.core.findings import Finding, Inspection
from strandline.core.node import Node, planning_for
from strandline.core.outputs import FileOutput, Output
from strandline.mosaics.stored import StoredDay, stored_days, unless_pruned
from strandline.publishing.tasks import EXPORTS
from strandline.settings import fingerprint
from strandline.store import Extent
from strandline.tasks import Outcome, Task, counted
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.plan import Plan
    from strandline.core.status_line import StatusLine

PART = "geoparquet"


def key_of(name: str) -> str:
    return f"{EXPORTS}/{name}/{name}.parquet"


class FootprintExport(Node):
    """Keeps one file of a mosaic's granules. Its own metadata say which days it shows."""

    type = "export"
    uses_database = False

    def outputs(self, name: str) -> tuple[Output, ...]:
        return (FileOutput(key_of(name)),)

    @classmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan) -> None:
        for name in nodes:
            after = plan.ids_for(name)
            if not after and any(error.product == name for error in plan.errors):
                continue
            with planning_for(name, plan):
                if why := "its days may change" if after else _why_write(name, plan.context):
                    plan.tasks.append(Task((name,), cls.type, PART, why, after=after, part=PART))

    @classmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.mosaics.stac_geoparquet import write_items

        [name], store = nodes, context.store
        if not _why_write(name, context):
            return [Outcome(name, "skipped", "no day changed")]
        key = key_of(name)
        with scratch_folder(context.scratch_root) as scratch:
            draft = scratch / "draft"

            def write(days: dict[date, StoredDay]) -> int:
                about = json.dumps({"days": _fingerprint(days)})
                return write_items(draft, store, list(days.values()), {"strandline": about})

            count = unless_pruned(lambda: _days(name, context), write)
            store.write(key, [Extent(draft, 0, draft.stat().st_size)])
        message = f"{counted(count, 'granule')} to {key}"
        return [Outcome(name, "done", message, output=store.href(key))]

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        super().status(name, line, context)
        if why := _why_write(name, context):
            line.state, line.message = "behind", why

    def verify(self, name: str, inspection: Inspection) -> None:
        if why := _why_write(name, inspection.context):
            inspection.findings.append(Finding(name, f"{why}.", ("run", name, "--only")))


def _days(name: str, context: Context) -> dict[date, StoredDay]:
    """The days that have a COG of ours."""
    return {day: each for day, each in stored_days(context.store, name).items() if each.stamp}


def _fingerprint(days: Mapping[date, StoredDay]) -> str:
    return fingerprint([[each.keys.id, each.stamp] for each in days.values()])


def _why_write(name: str, context: Context) -> str | None:
    """Return why the export must be written, or None if it is current."""
    days, key = _days(name, context), key_of(name)
    if not (entry := context.store.stat(key)):
        return f"{key} is missing" if days else None
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with context.store.open(key, entry.size) as file:
            shown = json.loads(pq.read_metadata(file).metadata[b"strandline"])["days"]
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        return f"{key} is damaged"
    is_current = shown == _fingerprint(days) and not context.options.force
    return None if is_current else f"{key} does not show the current days"
