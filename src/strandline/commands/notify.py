"""`notify`: sends what a run would, with no run, or tries the addresses."""

from __future__ import annotations

from strandline.core.alerts import Notifications, send, tell
from strandline.core.graph import Graph
from strandline.core.project import Project
from strandline.errors import ProjectError
from strandline.errors.extras import require
from strandline.tasks import Ref


def notify(project: Project, *, test: bool = False) -> Notifications:
    """Tell the `notify` addresses what has failed, gone stale or recovered since they last heard.

    Every run does so for what it ran. With `test`, each address gets a trial message instead.
    """
    nodes = Graph(project).nodes
    if not project.notify:
        raise ProjectError('There is no one to tell. Add, for example: notify: ["${ALERT_URL}"]')
    if not test:
        refs = [*(Ref("sources", name) for name in project.sources), *nodes]
        return tell(project, list(dict.fromkeys(refs)), {}, None)
    require("notify", "'notify'")
    result = Notifications()
    for address in range(len(project.notify)):
        send(project, address, "test", "Alerts will come to this address.", "info", result)
    return result
