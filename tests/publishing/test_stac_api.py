"""`stac_api`, against real stac-fastapi-pgstac, read back with pystac-client."""

import shutil
import uuid

import httpx
import pytest
import rasterio
from pystac_client import Client

import strandline
from strandline.publishing import stac_client
from tests.support.projects import GRID
from tests.support.stac_api import running_stac_api

PUBLIC = "https://data.example.org/store"


@pytest.fixture(scope="module")
def root(postgres):
    with running_stac_api(postgres) as url:
        yield url


class Publishing:
    def __init__(self, workspace, root):
        self.workspace, self.root, self.id = workspace, root, uuid.uuid4().hex
        self.url = f"{root}/collections/{self.id}"

    def add(self, *days):
        for day in days:
            self.workspace.granule(f"2024-01-{day:02}", day)

    def declare(self, api=None, cube=None, store="out", **settings):
        api = {"url": self.root, "collection": self.id, "public_url": PUBLIC} | (api or {})
        source = {"type": "files", "path": "scenes"}
        mosaic = {"type": "mosaic", "source": source, "grid": GRID, "stac_api": api}
        products = {"daily": mosaic | settings}
        if cube is not None:
            products["series"] = {"type": "cube", "mosaic": "daily", "stac_api": api | cube}
        self.workspace.write(store=store, products=products)
        return strandline.load_project(self.workspace.file)

    def sync(self, *arguments, **settings):
        project = self.declare(*arguments, **settings)
        report = strandline.run(project)
        assert report.ok, report
        assert not strandline.plan(project).tasks
        assert strandline.status(project).ok
        return [r.outcomes[0].message for r in report.results if r.task.part]

    def items(self, collection=None):
        found = Client.open(self.root).search(collections=[collection or self.id]).items()
        return {item.id: item for item in found}

    def days(self):
        return sorted(int(id_[-2:]) for id_ in self.items() if id_.startswith("daily_"))

    def item(self, day):
        return f"{self.url}/items/daily_202401{day:02}"


@pytest.fixture
def api(workspace, root, monkeypatch):
    monkeypatch.setattr(stac_client, "PAGE_SIZE", 2)
    return Publishing(workspace, root)


def test_new_rebuilt_and_pruned_days(api):
    api.add(1, 2, 3)
    assert api.sync(keep=3) == ["add 3 items, add the collection"]
    assets = api.items()["daily_20240102"].assets
    assert assets["data"].href == f"{PUBLIC}/cogs/daily/2024/01/02/daily_20240102_COG.tif"
    assert assets["thumbnail"].href.startswith(f"{PUBLIC}/cogs/daily/2024/01/02/")
    api.add(4)
    api.workspace.granule("2024-01-03T12", 9, col=40)
    changes = "add 1 item, replace 1 item, delete 1 item, replace the collection"
    assert api.sync(keep=3) == [changes]
    assert api.days() == [2, 3, 4]
    assert len(api.items()["daily_20240103"].properties["strandline:granules"]) == 2
    [[first, last]] = Client.open(api.root).get_collection(api.id).extent.temporal.intervals
    assert (first.day, last.day) == (2, 4)


def test_what_the_api_has_lost_is_found_and_sent_again(api):
    api.add(1, 2)
    api.sync()
    httpx.delete(api.item(1)).raise_for_status()
    [finding] = strandline.verify(api.declare()).findings
    assert "add 1 item" in finding.problem
    assert api.sync() == ["add 1 item"]
    shutil.rmtree(api.workspace.store / ".receipts/stac_api")
    assert api.sync() == ["no item changed"]
    assert strandline.verify(api.declare()).findings == []


def test_anothers_collection_and_items_are_left_alone(api):
    api.add(1)
    api.sync()
    ours, theirs = httpx.get(api.item(1)).json(), httpx.get(api.url).json()
    del theirs["strandline:origin"]
    httpx.put(api.url, json=theirs | {"title": "Theirs"}).raise_for_status()
    httpx.post(f"{api.url}/items", json=ours | {"id": "a-copy"}).raise_for_status()
    ours["properties"]["strandline:origin"] = "s3://theirs/cogs/daily/daily_20240102.json"
    httpx.post(f"{api.url}/items", json=ours | {"id": "daily_20240102"}).raise_for_status()
    api.add(2, 3)
    [failure] = strandline.run(api.declare(keep=2)).failures
    assert "daily_20240102 from another publisher" in failure.message
    items = api.items()
    assert sorted(items) == ["a-copy", "daily_20240102", "daily_20240103"]
    assert items["daily_20240102"].properties["strandline:origin"].startswith("s3://theirs")
    assert strandline.run(api.declare(keep=2), replace_foreign=True).ok
    assert "/01/02/" in api.items()["daily_20240102"].assets["data"].href
    assert httpx.get(api.url).json()["title"] == "Theirs"


def test_a_probe_reads_the_api_and_writes_nothing(api):
    def step(name, *arguments, **settings):
        picture = api.workspace.folder / "probe.png"
        found = strandline.probe(api.declare(*arguments, **settings), name, picture=picture)
        return found.ok, found.steps[-1].message

    api.add(1)
    for is_ok, said in (step("daily"), step("series", cube={})):
        assert is_ok
        assert "will be made" in said
    assert httpx.get(api.url).status_code == 404
    is_ok, said = step("daily", {"url": f"{api.root}/nowhere"})
    assert not is_ok
    assert "not a STAC API's root" in said


def test_a_copy_of_the_project_with_another_store_changes_nothing(api):
    api.add(1, 2)
    api.sync(keep=2)
    api.add(3, 4)
    for _ in range(2):
        [failure] = strandline.run(api.declare(store="staging", keep=2)).failures
        assert "has no record of" in failure.message
    assert api.days() == [1, 2]
    assert api.sync(keep=2) == ["add 2 items, delete 2 items, replace the collection"]


def test_a_mistyped_store_does_not_empty_the_api(api):
    api.add(*range(1, 8))
    api.sync(keep=30)
    project = api.declare(store="uot", keep=30, days={"last": 1})
    [failure] = strandline.run(project).failures
    assert "keeps 6 items" in failure.message
    assert len(api.days()) == 7
    assert strandline.run(project, allow_shrink=True).ok
    assert api.days() == [7]


def test_a_new_address_moves_the_hrefs_and_a_cube_is_an_item(api):
    api.add(1)
    api.sync({"public_url": None})
    with rasterio.open(api.items()["daily_20240101"].assets["data"].href) as cog:
        assert cog.read(1)[0, 0] == 1
    api.sync(cube={"collection": f"{api.id}-cube"})
    assert api.items()["daily_20240101"].assets["data"].href.startswith(PUBLIC)
    cube = api.items(f"{api.id}-cube")["series"]
    assert cube.assets["data"].href == f"{PUBLIC}/zarrs/series/series.zarr"


def test_an_api_that_refuses_fails_only_the_publication(api, monkeypatch):
    monkeypatch.setenv("STAC_API_TOKEN", "a-dummy-token")
    api.add(1)
    project = api.declare({"url": f"{api.root}/nowhere"})
    for _ in range(2):
        report = strandline.run(project)
        [failure] = report.failures
        assert "transaction extensions" in failure.message
        assert "a-dummy-token" not in repr(report)
    states = {line.name: line.state for line in strandline.status(project).lines}
    assert states == {"daily": "ok", "daily/stac_api": "failed"}
