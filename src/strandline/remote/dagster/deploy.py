"""`deploy dagster`: the file that Dagster loads. It follows the project without being rewritten."""

from __future__ import annotations

import shlex

from strandline.core.project import Project
from strandline.remote.deployment import (
    DeployResult,
    extras_of,
    project_file,
    rendered,
    requirement,
    write_files,
)
from strandline.remote.jobs import identifier, jobs_of


def deploy(project: Project, force: bool) -> DeployResult:
    file = project_file(project)
    jobs_of(project)  # A bad schedule is better heard of now than from Dagster.
    install = requirement(project, "dagster", "s3", *extras_of(project))
    path = file.with_name(f"{identifier(file.stem)}_definitions.py")
    return write_files(
        {path: rendered("dagster", "definitions.txt", install=repr(install), file=repr(file.name))},
        force,
        f"Load it with: dagster dev -f {shlex.quote(str(path))}",
        "Its schedules start switched off. Turn them on in Dagster.",
    )
