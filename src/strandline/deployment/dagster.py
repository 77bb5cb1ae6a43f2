"""`deploy dagster`: the file that Dagster loads. It follows the project without being rewritten."""

from __future__ import annotations

import shlex

from strandline.deployment.jobs import identifier, jobs_of
from strandline.deployment.writing import (
    Deployment,
    project_file,
    rendered,
    requirement,
    write_files,
)
from strandline.project import Project


def deploy(project: Project, force: bool) -> Deployment:
    file = project_file(project)
    jobs_of(project)  # A bad schedule is better heard of now than from Dagster.
    install = requirement(project, "dagster", "s3")
    path = file.with_name(f"{identifier(file.stem)}_definitions.py")
    return write_files(
        {path: rendered("dagster.txt", install=repr(install), file=repr(file.name))},
        force,
        f"Load it with: dagster dev -f {shlex.quote(str(path))}",
        "Its schedules start switched off. Turn them on in Dagster.",
    )
