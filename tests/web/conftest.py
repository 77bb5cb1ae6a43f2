"""One small project with every kind of view, served on each database."""

import json
import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import strandline
from tests.support.points import write_points
from tests.support.projects import Workspace
from tests.web import shown
from tests.web.browser import INSTALL, chromium, chromium_path
from tests.web.serving import serving


@pytest.fixture(scope="module")
def browser():
    if chromium_path() is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(INSTALL)
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def shown_postgis(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(scope="session")
def sites(request, tmp_path_factory):
    """Gives the served project on a database."""
    started = {}

    def site(kind):
        if kind not in started:
            workspace = Workspace(tmp_path_factory.mktemp("page") / "it's here")
            database = str(workspace.folder / "strandline.gpkg")
            if kind == "postgis":
                database = request.getfixturevalue("shown_postgis")
            products = shown.tables(workspace.folder) | shown.rasters(workspace.folder)
            workspace.write(database=database, sources=shown.SOURCES, products=products)
            report = workspace.run(*(name for name in products if name != "unbuilt"))
            assert report.ok, json.dumps(report.to_json())
            loose = write_points(workspace.folder / "loose.csv", "a")
            assert strandline.load(loose, database=database).ok
            client = stack.enter_context(serving(workspace.folder))
            started[kind] = SimpleNamespace(client=client, workspace=workspace, database=database)
        return started[kind]

    with ExitStack() as stack:
        yield site


@pytest.fixture
def site(sites):
    return sites("geopackage")


@pytest.fixture(params=["geopackage", "postgis"])
def either(sites, request):
    return sites(request.param)
