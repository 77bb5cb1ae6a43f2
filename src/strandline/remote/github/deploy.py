"""`deploy github`: a workflow for each of the project's jobs."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from strandline.core.project import Project
from strandline.core.project.document import template_of, variables_in, variables_of
from strandline.core.project.loading import DEFAULT_FILE
from strandline.errors import ProjectError
from strandline.remote.access import local_parts, nodes_of, side_files, source_paths, uses_store
from strandline.remote.cron import Cron
from strandline.remote.deployment import (
    DeployResult,
    is_edited,
    project_file,
    rendered,
    repository_root,
    requirement,
    write_files,
)
from strandline.remote.environment import cloud_keys, listing_logins, logins
from strandline.remote.github.limits import check_runner, check_schedules
from strandline.remote.jobs import Job, jobs_of, staggered
from strandline.remote.maap.dps import settings_of
from strandline.settings import suggest
from strandline.tasks import some_of

_PLACES = ("local", "maap")
_MAAP_MINUTES = 3 * 60
_SET_BY_THE_RUNNER = re.compile(r"(GITHUB|RUNNER)_\w+|HOME|PATH|PWD|USER|CI")
_OWNER = re.compile(r"^# Project: (.*)$", re.MULTILINE)
_DAYS_INPUT = """
    inputs:
      days:
        description: How many of the newest days to build. Empty, as the project says.
        type: string"""


def deploy(project: Project, force: bool, on: str = "local") -> DeployResult:
    if on not in _PLACES:
        raise ProjectError(f"A workflow cannot run on '{on}'. {suggest(on, _PLACES)}")
    if on == "maap":
        settings_of(project)
    file = project_file(project).resolve()
    root = repository_root(file)
    place, folder = file.relative_to(root), root / ".github" / "workflows"
    jobs = staggered(jobs_of(project))
    if not jobs:
        raise ProjectError("The project has nothing to run. Declare 'products'.")
    notes = list(_check_reach(project, jobs, root, on))
    limits = [*check_schedules(jobs), *(check_runner(project, jobs) if on == "local" else ())]
    files = {
        folder / f"{_title(place, job)}.yml": _workflow(project, place, job, on) for job in jobs
    }
    texts = {path: path.read_text("utf-8") for path in sorted(folder.glob("strandline-*.yml"))}
    owners = {path: found[1] for path, text in texts.items() if (found := _OWNER.search(text))}
    ours = _quoted(place.as_posix())
    for path in files:
        if owners.get(path, ours) != ours and not force:
            raise ProjectError(f"{path} runs {owners[path]}. Rename the product, or use --force.")
    done = write_files(files, force)
    for path in (path for path in owners if owners[path] == ours and path not in files):
        if is_edited(texts[path]):
            notes.append(f"{path} is for a job that is gone, and was edited: delete it yourself.")
        else:
            path.unlink()
            notes.append(f"removed {path}")
    if idle := [job.name for job in jobs if not job.crons]:
        notes.append(f"With no 'schedule', these run only when started by hand: {some_of(idle)}.")
    if secrets := sorted(set(re.findall(r"\{ secrets\.(\w+)", "".join(files.values())))):
        notes.append(f"The workflows read these repository secrets: {', '.join(secrets)}.")
    if not (root / ".git").exists():
        notes.append(f"There is no git repository here. Make {root} the root of one.")
    return replace(done, notes=(*notes, *limits))


def _check_reach(project: Project, jobs: list[Job], root: Path, on: str) -> Iterator[str]:
    """Refuse files that a runner would not have, and yield a note on each one to commit."""
    names = [name for job in jobs for name in job.names]
    if parts := local_parts(project, names, inputs=on == "maap"):
        raise ProjectError(f"A runner's files vanish when its job ends. {' '.join(parts)}")
    inputs = source_paths(project, names)
    for path in [*inputs, *(path for _, path in side_files(project, names))]:
        if not Path(path).is_relative_to(root):
            raise ProjectError(
                f"A runner has only the repository, and {path} is outside it. "
                "Move it there, or put a source's files in a bucket."
            )
    for path in inputs:
        yield (
            f"Commit {path}. Each checkout gives its files a new time, so each run reads them "
            "again; files in a bucket are read once."
        )


def _title(place: Path, job: Job) -> str:
    """A workflow's name. It includes the project's path, since projects can share a repository."""
    stem = [] if place.name == DEFAULT_FILE else [place.stem]
    words = "-".join(["strandline", *place.parent.parts, *stem, job.name])
    return re.sub(r"[^\w.-]", "_", words, flags=re.ASCII)


def _workflow(project: Project, place: Path, job: Job, on: str) -> str:
    """The text of one job's workflow file."""
    assert project.origin is not None
    products = [] if job.loads_sources else list(job.names)
    nodes = nodes_of(project, products).values()
    takes_days = any(project.products[name].takes_days for name in products)
    extras = [extra for node in nodes for extra in node.extras]
    package = requirement(project, *extras, *["notify"] * bool(project.notify))

    words = ["strandline", "run", *job.selection(project)]
    words += ["--sources" if job.loads_sources else "--only"]
    words += ["--on", "maap", "--no-wait"] if on == "maap" else []
    words += [] if place.name == DEFAULT_FILE else [f"--project={place.name}"]
    command = shlex.join(words) + ' ${DAYS:+--days "$DAYS"}' * takes_days
    # Left unset, one of these could fall back on a default: a folder that vanishes.
    written = template_of(project.origin)
    vital = variables_in(f"{written.get('store')} {written.get('database')}")
    checks = [f': "${{{name}:?Set this repository secret.}}"' for name in vital]

    secrets = [*variables_of(project.origin), *project.deploy.secrets]
    if on == "maap":
        secrets += ["MAAP_PGT", *listing_logins(project, job.names)]
    else:
        secrets += logins(project, job.names)
        secrets += cloud_keys(project.store) if uses_store(project, products) else ()
    secrets += [login for node in nodes if node.runs_on_planner for login in node.logins()]
    env = _from_secrets(secrets) | ({"DAYS": "${{ inputs.days }}"} if takes_days else {})
    steps = [
        *_step("Install", [f"pip install {_word(package)}"], _from_secrets(variables_in(package))),
        *_step("Run", [*checks, command], env),
    ]
    lines = [*job.crons, *(_second_visits(job) if on == "maap" and products else ())]
    crons = "".join(f'    - cron: "{line}"\n' for line in dict.fromkeys(lines))
    return rendered(
        "github",
        "workflow.yml",
        project=_quoted(place.as_posix()),
        title=_title(place, job),
        schedule=crons and f"  schedule:\n{crons}",
        runner=json.dumps(project.deploy.github.runner),
        timeout=project.deploy.github.timeout,
        inputs=_DAYS_INPUT * takes_days,
        folder=_quoted(place.parent.as_posix()),
        steps="\n".join(f"      {line}" for line in steps),
    )


def _second_visits(job: Job) -> Iterator[Cron]:
    """Cron lines for a second run, some hours after the job's own.

    A run that does not wait for MAAP leaves catalogues, cubes and publications to the next.
    """
    for cron in job.crons:
        if cron.interval > _MAAP_MINUTES:
            yield from cron.shifted(_MAAP_MINUTES)


def _from_secrets(names: Iterable[str]) -> dict[str, str]:
    """A step's `env`, read from repository secrets, whose names have only letters, digits, `_`."""
    usable = sorted(name for name in names if not _SET_BY_THE_RUNNER.fullmatch(name))
    return {name: "${{ secrets." + re.sub(r"\W", "_", name).upper() + " }}" for name in usable}


def _step(name: str, commands: list[str], env: dict[str, str]) -> Iterator[str]:
    yield f"- name: {name}"
    yield "  run: |"
    yield from (f"    {_plain(command)}" for command in commands)
    if env:
        yield "  env:"
        yield from (f"    {key}: {value}" for key, value in env.items())


def _word(text: str) -> str:
    """Quote text as one shell word, in which only `${NAME}` is expanded."""
    pieces = re.split(r"(\$\{\w+\})", text)
    return "".join(f'"{p}"' if i % 2 else shlex.quote(p) for i, p in enumerate(pieces) if p)


def _quoted(text: str) -> str:
    return json.dumps(_plain(text), ensure_ascii=False)


def _plain(text: str) -> str:
    """Return text unchanged, or raise if a workflow would read part of it as code."""
    if "${{" in text or not text.isprintable():
        raise ProjectError(
            f"{text!r} cannot go into a workflow, where '${{{{' and line breaks are code. "
            "Write it without them."
        )
    return text
