"""Strandline keeps geospatial products up to date with their sources."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from strandline._version import VERSION
from strandline.errors import ProjectError, StrandlineError

if TYPE_CHECKING:
    from strandline.commands.adopt import adopt
    from strandline.commands.demo import demo
    from strandline.commands.deploy import deploy
    from strandline.commands.examples import init
    from strandline.commands.load import load, plan_load
    from strandline.commands.mosaic import mosaic
    from strandline.commands.notify import notify
    from strandline.commands.probe import probe
    from strandline.commands.prune import forget_failures, prune
    from strandline.commands.read import open_dataset, read_table
    from strandline.commands.rejected import rejected
    from strandline.commands.run import backfill, run
    from strandline.commands.status import Status, status
    from strandline.commands.verify import verify
    from strandline.core.alerts import Notifications
    from strandline.core.plan import Plan, Report
    from strandline.core.planning import plan, plan_backfill
    from strandline.core.project import Project, load_project
    from strandline.layers.veda import veda_project
    from strandline.remote.packing import pack
    from strandline.remote.worker import work
    from strandline.tasks import Task
    from strandline.web.server import serve

__version__ = VERSION
__all__ = [
    "Notifications",
    "Plan",
    "Project",
    "ProjectError",
    "Report",
    "Status",
    "StrandlineError",
    "Task",
    "adopt",
    "backfill",
    "demo",
    "deploy",
    "forget_failures",
    "init",
    "load",
    "load_project",
    "mosaic",
    "notify",
    "open_dataset",
    "pack",
    "plan",
    "plan_backfill",
    "plan_load",
    "probe",
    "prune",
    "read_table",
    "rejected",
    "run",
    "serve",
    "status",
    "veda_project",
    "verify",
    "work",
]

# Imported on first use, so that `--help` does not wait for the libraries behind them.
_MODULES = {
    "Plan": "core.plan",
    "Project": "core.project",
    "Report": "core.plan",
    "Notifications": "core.alerts",
    "notify": "commands.notify",
    "Status": "commands.status",
    "Task": "tasks",
    "adopt": "commands.adopt",
    "backfill": "commands.run",
    "demo": "commands.demo",
    "deploy": "commands.deploy",
    "forget_failures": "commands.prune",
    "init": "commands.examples",
    "load": "commands.load",
    "load_project": "core.project",
    "mosaic": "commands.mosaic",
    "open_dataset": "commands.read",
    "pack": "remote.packing",
    "plan": "core.planning",
    "plan_backfill": "core.planning",
    "plan_load": "commands.load",
    "probe": "commands.probe",
    "prune": "commands.prune",
    "read_table": "commands.read",
    "rejected": "commands.rejected",
    "run": "commands.run",
    "serve": "web.server",
    "status": "commands.status",
    "verify": "commands.verify",
    "veda_project": "layers.veda",
    "work": "remote.worker",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Hidden from type checkers, which would otherwise accept any misspelled name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'strandline' has no attribute '{name}'")
        return getattr(importlib.import_module(f"strandline.{_MODULES[name]}"), name)
