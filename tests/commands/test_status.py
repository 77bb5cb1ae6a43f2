import json
from datetime import UTC, datetime, timedelta

import strandline
from strandline.store.database import open_database
from tests.standins import cmr
from tests.support.projects import GRID
from tests.support.water import Water, reading

TODAY = datetime.now(UTC).date()


def lines(workspace):
    return {
        line.name: line for line in strandline.status(strandline.load_project(workspace.file)).lines
    }


def test_days_gaps_and_sizes(workspace):
    for day in (1, 2, 5):
        workspace.granule(f"a_2024030{day}")
    mosaic = {"type": "mosaic", "source": "scenes", "grid": GRID}
    products = {"daily": mosaic, "series": {"type": "cube", "mosaic": "daily"}}
    workspace.write(sources={"scenes": {"type": "files", "path": "scenes"}}, products=products)
    assert {line.state for line in lines(workspace).values()} == {"empty"}
    assert not workspace.store.exists()
    workspace.run()
    found = lines(workspace)
    assert {line.newest for line in found.values()} == {"2024-03-05"}
    assert found["daily"].gaps == found["series"].gaps == ["2024-03-03", "2024-03-04"]
    assert found["daily"].size == sum(p.stat().st_size for p in workspace.store.rglob("*_COG.tif"))
    assert "2 gaps: 2024-03-04, 2024-03-03" in workspace.invoke("status").stdout
    workspace.granule("a_20240306")
    workspace.run("daily")
    assert (found["series"].state, lines(workspace)["series"].state) == ("ok", "behind")


def test_stale_after_fails_a_green_run_that_loads_nothing(workspace):
    workspace.granule(f"a_{TODAY - timedelta(5)}")
    workspace.declare(stale_after="3d")
    assert workspace.invoke("status").returncode == 1
    assert workspace.run().ok
    late = workspace.invoke("status", "daily", "--json")
    assert (late.returncode, json.loads(late.stdout)["lines"][0]["state"]) == (1, "stale")
    workspace.granule(f"a_{TODAY - timedelta(1)}")
    assert list(workspace.steps("build")) == [str(TODAY - timedelta(1))]
    workspace.run()
    assert workspace.invoke("status").returncode == 0


def test_no_source_is_contacted(workspace, serve):
    server = serve(cmr.Cmr())
    workspace.write(
        sources={"ew": server.source()},
        products={"daily": {"type": "mosaic", "source": "ew", "days": {"last": 1}}},
    )
    assert lines(workspace)["ew"].state == "empty"
    assert server.log == []


def test_tables_readings_and_missing_sources(workspace, database_address):
    (workspace.folder / "towers.csv").write_text("lon,lat\n1,2\n3,4\n")
    rows = "".join(f"w1,2020-0{month}-01T00:00Z,waterlevel,{month},ft\n" for month in range(1, 7))
    (workspace.folder / "wells.csv").write_text("site,time,parameter,value,unit\n" + rows)
    workspace.write(
        database=database_address,
        sources={name: {"type": "table", "path": f"{name}.csv"} for name in ("wells", "lab")},
        products={
            "towers": {"type": "layer", "source": {"type": "files", "path": "towers.csv"}},
            "levels": {"type": "summary", "sources": ["wells", "lab"], "parameter": "waterlevel"},
        },
    )
    assert lines(workspace)["wells"].message == "never loaded"
    workspace.run()
    found = lines(workspace)
    assert (found["towers"].count, found["towers"].tables) == (2, ["towers"])
    assert found["wells"].newest == found["levels"].newest == "2020-06-01T00:00:00+00:00"
    assert (found["levels"].count, found["levels"].missing_sources) == (1, ["lab"])
    assert (found["levels"].state, found["towers"].state) == ("partial", "ok")
    (workspace.folder / "lab.csv").write_text("site,time,parameter,value,unit\n" + rows)
    assert workspace.run("lab").ok
    assert lines(workspace)["levels"].state == "partial"
    assert workspace.run().ok
    assert lines(workspace)["levels"].state == "ok"


def test_a_missing_source_shows_in_a_product_of_a_product(workspace):
    water = Water(workspace, str(workspace.folder / "water.gpkg"))
    water.readings([reading("a", "2020-01-01", 1)])
    water.sources["gone"] = {"type": "table", "path": "gone.csv"}
    query = "SELECT 1 AS longitude, 2 AS latitude FROM levels"
    second = {"type": "sql", "sources": "lab", "reads": "levels", "query": query}
    water.declare(levels="summary", second=second)
    workspace.run()
    assert lines(workspace)["second"].missing_sources == ["gone"]


def test_a_product_that_is_no_longer_built_does_not_borrow_its_sources_freshness(workspace):
    water = Water(workspace, str(workspace.folder / "water.gpkg"))
    water.make([reading("a", "2020-01-01", 1)], "summary", stale_after="3d")
    with open_database(water.address) as database, database.transaction():
        stamps = database.internal("tables")
        database.execute(f"UPDATE {stamps} SET changed = '2020-01-02T00:00:00+00:00'")
    water.readings([reading("a", str(TODAY), 2)], "lab/more.csv")
    water.run("lab")
    found = lines(workspace)
    assert found["lab"].newest.startswith(str(TODAY))
    assert (found["made"].state, found["made"].is_late) == ("behind", True)
