"""`deploy airflow`: the file that declares the project's DAGs."""

from __future__ import annotations

from strandline.core.project import Project
from strandline.remote.deployment import (
    DeployResult,
    extras_of,
    project_file,
    rendered,
    requirement,
    write_files,
)
from strandline.remote.jobs import Job, identifier, jobs_of, staggered


def deploy(project: Project, force: bool) -> DeployResult:
    file = project_file(project)
    stem = identifier(file.stem)
    install = requirement(project, "s3", *extras_of(project))
    scheduled = [job for job in staggered(jobs_of(project)) if job.crons]
    text = rendered(
        "airflow",
        "dag.txt",
        install=repr(install),
        file=repr(file.name),
        name=repr(stem),
        scheduled="".join(_call(project, stem, job) for job in scheduled),
    )
    return write_files(
        {file.with_name(f"{stem}_dag.py"): text},
        force,
        f"Put it and {file.name} in Airflow's DAG folder, and install {install!r} there.",
    )


def _call(project: Project, stem: str, job: Job) -> str:
    names, crons = job.selection(project), list(map(str, job.crons))
    choice = "sources" if job.loads_sources else "only"
    return f"make_dag(PROJECT, '{stem}-{job.name}', {names}, {choice}=True, crons={crons})\n"
