"""`deploy maap`: the worker as an algorithm for each of MAAP's APIs."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import yaml

from strandline._version import VERSION
from strandline.core.project import Project
from strandline.core.project.deploy import Maap
from strandline.errors import ProjectError
from strandline.remote.access import require_reachable
from strandline.remote.deployment import (
    DeployResult,
    extras_of,
    project_file,
    rendered,
    repository_root,
    requirement,
    write_files,
)
from strandline.remote.maap.dps import open_dps, settings_of
from strandline.remote.maap.image import base_image, build_notes, unique_version

_DESCRIPTION = "Runs tasks that Strandline has planned."
_INPUT = "Written by 'strandline run --on maap'."


def deploy(project: Project, force: bool, register: bool = False) -> DeployResult:
    folder, settings = project_file(project).parent / "maap", settings_of(project)
    require_reachable(project, project.products, "MAAP's workers")
    needed = ["repository", *(["image"] if settings.api == "ogc" else [])]
    if missing := [key for key in needed if not getattr(settings, key)]:
        raise ProjectError(f"Add {' and '.join(map(repr, missing))} under deploy.maap.")
    values = settings.model_dump() | {
        "image": settings.image or f"{settings.name}:{settings.version}",
        "requirement": " ".join(requirement(project, "s3", *extras_of(project)).split()),
        "software": VERSION,
        "description": _DESCRIPTION,
        "input": _INPUT,
        "memory": settings.memory * 1024,
    }
    texts = {
        folder / name: rendered("maap", name, **values)
        for name in ("build.sh", "run.sh", "Dockerfile", "strandline.cwl")
    }
    done = write_files(texts | {folder / "algorithm.yaml": _algorithm(settings, folder)}, force)
    if not register:
        push = f"Commit these, and push them as the branch {_branch(settings)}"
        notes = build_notes(settings) if settings.api == "wps" else ()
        image = f", and push the image {settings.image}" if settings.api == "ogc" else ""
        return replace(done, notes=(*notes, f"{push}{image}. Then run this again with --register."))
    dps = open_dps(project)
    dps.register(folder)
    return replace(done, notes=(f"{dps.algorithm} is registered, and ready for jobs.",))


def _algorithm(settings: Maap, folder: Path) -> str:
    """The text of algorithm.yaml. MAAP looks for its scripts from the folder above the clone."""
    root = repository_root(folder)
    clone = str(settings.repository).rstrip("/").rpartition("/")[2].removesuffix(".git")
    scripts = f"{clone}/{folder.relative_to(root).as_posix()}"
    if not re.fullmatch(r"[\w./-]+", scripts):
        raise ProjectError(f"MAAP cannot run scripts in '{scripts}'. Use letters, digits, - and _.")
    algorithm = {
        "algorithm_name": settings.name,
        "algorithm_version": _branch(settings),
        "algorithm_description": _DESCRIPTION,
        "repository_url": settings.repository,
        "docker_container_url": base_image(settings),
        "build_command": f"{scripts}/build.sh",
        "run_command": f"{scripts}/run.sh",
        "disk_space": f"{settings.disk}GB",
        "queue": settings.queue,
        "inputs": {
            "config": [{"name": "tasks", "description": _INPUT, "required": True, "default": ""}],
            "file": [],
            "positional": [],
        },
    }
    return yaml.safe_dump(algorithm, sort_keys=False)


def _branch(settings: Maap) -> str:
    """The branch to push. Only with wps does MAAP name an image after it."""
    return unique_version(settings) if settings.api == "wps" else settings.version
