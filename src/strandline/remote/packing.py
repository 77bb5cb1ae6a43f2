"""A task packed with all that another process needs to run it, and with no secret."""

from __future__ import annotations

import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from strandline._version import VERSION
from strandline.core.context import Context, Options
from strandline.core.project import Project
from strandline.core.project.document import template_of
from strandline.core.project.loading import parse_project
from strandline.errors import ProjectError
from strandline.remote.access import declared_for, local_parts, uses_database
from strandline.remote.secret_check import refuse_secrets
from strandline.settings import fingerprint
from strandline.tasks import Task


@dataclass(frozen=True, slots=True)
class PackedTask:
    """A task with its share of the project. The command line calls its JSON a parcel."""

    version: str
    task: Task
    options: Options
    project: dict[str, Any]
    """As much of the project file as the task needs, with each `${NAME}` left as it is."""
    file: str
    """The planner's project file, where its relative paths start."""
    store: str
    """A digest of where the planner's store is, since a worker's variables may differ."""
    host: str | None
    """The planner's machine, if the task reads or writes that machine's own files."""


_PACKED_TASK = TypeAdapter(PackedTask)


def pack(task: Task, context: Context) -> str:
    """A task as one line of JSON, from which `work` runs it in another process."""
    project = context.project
    if project.origin is None:
        raise ProjectError("Only a project that was read from a file can be run elsewhere.")
    content = _needed(template_of(project.origin), task, project)
    refuse_secrets(content, project.origin.name, "travel with each task")
    parcel = PackedTask(
        VERSION,
        task,
        context.options,
        content,
        project.origin.file,
        _store_digest(project),
        socket.gethostname() if local_parts(project, task.products) else None,
    )
    return _PACKED_TASK.dump_json(parcel).decode()


def unpack(text: str) -> tuple[Task, Context]:
    """The task and context in a parcel. ProjectError if this worker cannot run it as planned."""
    try:
        version = json.loads(text)["version"]
        if version != VERSION:
            raise ProjectError(
                f"This task is from Strandline {version}, and this worker has "
                f"{VERSION}. Install the same version on both: deploy again."
            )
        parcel = _PACKED_TASK.validate_json(text)
    except (ValueError, KeyError, TypeError, ValidationError):
        raise ProjectError("That is not a task. Give one line of 'plan --parcels'.") from None
    source = json.dumps(parcel.project, ensure_ascii=False).encode()
    project = parse_project(source, parcel.file, Path(parcel.file).parent)
    if parcel.host not in (None, socket.gethostname()):
        parts = " ".join(local_parts(project, parcel.task.products))
        raise ProjectError(f"This worker is not on {parcel.host}, which planned the task. {parts}")
    if parcel.store != _store_digest(project):
        raise ProjectError(
            f"Here the store is {project.store}, and the task was planned for another. "
            "Give the variables in 'store' the same values in both places."
        )
    return parcel.task, Context(project, parcel.options)


def _store_digest(project: Project) -> str:
    return fingerprint(project.store if "://" in project.store else None)


def _needed(content: dict[str, Any], task: Task, project: Project) -> dict[str, Any]:
    """The part of a project file that a task uses, so that a worker needs no other secrets."""
    kept, unwanted = declared_for(project, task.products), {"deploy", "notify"}
    if not uses_database(project, task.products):
        unwanted |= {"database", "cloudfront", "geoserver"}
    return {
        key: {name: block for name, block in (value or {}).items() if name in kept}
        if key in ("sources", "products")
        else value
        for key, value in content.items()
        if key not in unwanted
    }
