"""Strandline keeps geospatial products up to date with their sources."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from strandline.errors import ProjectError, StrandlineError

if TYPE_CHECKING:
    from strandline.examples import init
    from strandline.mosaics.probing import probe
    from strandline.mosaics.single import mosaic
    from strandline.planning import plan, plan_backfill
    from strandline.project import Project, load_project
    from strandline.running import backfill, run
    from strandline.sample import demo
    from strandline.tasks import Plan, Report, Task

__version__ = "0.1.0"
__all__ = [
    "Plan",
    "Project",
    "ProjectError",
    "Report",
    "StrandlineError",
    "Task",
    "backfill",
    "demo",
    "init",
    "load_project",
    "mosaic",
    "plan",
    "plan_backfill",
    "probe",
    "run",
]

# Imported on first use, so that `--help` does not wait for the libraries behind them.
_MODULES = {
    "Plan": "tasks",
    "Project": "project",
    "Report": "tasks",
    "Task": "tasks",
    "backfill": "running",
    "demo": "sample",
    "init": "examples",
    "load_project": "project",
    "mosaic": "mosaics.single",
    "plan": "planning",
    "plan_backfill": "planning",
    "probe": "mosaics.probing",
    "run": "running",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'strandline' has no attribute '{name}'")
    return getattr(importlib.import_module(f"strandline.{_MODULES[name]}"), name)
