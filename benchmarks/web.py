"""The page: tiles on the 170,000 px grid, a layer of a million points, and a pixel's history.

    python -m benchmarks.web [tiles] [points] [rows] [history]

Requests go one at a time over HTTP to `strandline serve`. Each tile is asked for once. A view of
the layer is timed in Chromium too, from the click until its points are drawn.
"""

import argparse
import statistics
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import tifffile

import strandline
from benchmarks import mosaic
from benchmarks.harness import print_table
from benchmarks.layers import write_points
from tests.support.postgres import INSTALL, running_cluster, server_programs
from tests.support.projects import Workspace
from tests.support.rasters import noise, write_tif
from tests.web import browser
from tests.web.serving import serving

TILES_A_ZOOM, POINTS, DAYS = 20, 1_000_000, 1000
CASES = ("tiles", "points", "rows", "history")
QUERIES = {
    "next page": {"offset": 100},
    "search, 1 match": {"search": "SITE-987654"},
    "search, 111 matches": {"search": "site-9876"},
    "search, all match": {"search": "site"},
    "search for a number": {"search": "4321"},
    "sort by a number": {"sort": "value"},
    "sort by text, descending": {"sort": "site", "descending": True},
    "next page, sorted": {"sort": "value", "offset": 100},
    "filter and sort": {"filters": '[["samples", ">", "4000"]]', "sort": "day"},
    "half in view": {"within": "0,-90,180,90"},
}
VIEWS = {"whole extent": (-180, -90, 180, 90), "10 by 6 degrees": (10, 40, 20, 46)}
DRAWN = """async () => {
  while (!/ of /.test(document.querySelector(".note")?.textContent))
    await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}"""


def timed(client, path, **params):
    start = time.perf_counter()
    reply = client.get(f"/page/{path}", params=params).raise_for_status()
    return 1000 * (time.perf_counter() - start), reply


def figures(times):
    return {"median ms": f"{statistics.median(times):.0f}", "worst ms": f"{max(times):.0f}"}


def tiles(cache):
    _, project = mosaic.prepare("arctic", cache)
    assert strandline.run(strandline.load_project(project)).ok
    cog = max((project.parent / "out").rglob("*_COG.tif"))
    with tifffile.TiffFile(cog) as file:
        sizes = [np.reshape(p.databytecounts, p.chunked[:2]) for p in file.pages]
    with serving(project.parent) as client:
        day = "rasters/arctic/" + timed(client, "rasters/arctic")[1].json()["days"][-1]
        opening, described = timed(client, day)
        spread = described.json()["bands"][0]["spread"]
        style = {"low": spread["low"], "high": spread["high"], "scale": "viridis"}
        rows = [{"request": "opening the day, once", "requests": 1, **figures([opening])}]
        for depth, level in enumerate(sizes):
            # The largest tiles are the slowest.
            largest = np.argsort(level, axis=None)[::-1][: min(TILES_A_ZOOM, (level > 0).sum())]
            paths = (
                f"{day}/tiles/{depth}/{row}/{col}.png"
                for row, col in zip(*np.unravel_index(largest, level.shape), strict=True)
            )
            times = [timed(client, path, **style)[0] for path in paths]
            name = f"tile at {40 * 2**depth:,} m"
            rows.append({"request": name, "requests": len(times), **figures(times)})
    return rows


def in_browser(chromium, client):
    """Milliseconds to open the layer, and to draw it again after each of five zooms in."""
    with browser.visiting(chromium, client) as page:
        link = page.locator("nav").get_by_text("points")
        times = []
        for click in [link.click, *[page.get_by_label("Zoom in").click] * 5]:
            link.wait_for()
            page.evaluate("document.querySelector('.note')?.replaceChildren()")
            start = time.perf_counter()
            click()
            page.evaluate(DRAWN)
            times.append(1000 * (time.perf_counter() - start))
    return {"Chromium: opening it": times[:1], "Chromium: a zoom, with its animation": times[1:]}


def loaded(folder):
    """Yields the name of each database, and a client of a server of the million points there."""
    if (programs := server_programs()) is None:
        raise SystemExit(INSTALL)
    write_points(folder / "points.csv", POINTS, np.random.default_rng(0))
    with running_cluster(programs) as cluster, cluster.database() as url:
        for name, database in (("GeoPackage", str(folder / "points.gpkg")), ("PostGIS", url)):
            assert strandline.load(folder / "points.csv", database=database).ok
            with serving(folder, "--database", database) as client:
                yield name, client


def points(client):
    if browser.chromium_path() is None:
        raise SystemExit(browser.INSTALL)
    with browser.chromium() as chromium:
        for view, times in in_browser(chromium, client).items():
            yield {"request": view, **figures(times)}
    for view, box in VIEWS.items():
        frame = {"name": "points", "bbox": ",".join(map(str, box)), "pixel": 0.01}
        replies = [timed(client, "features/table/shapes", **frame) for _ in range(5)]
        found = replies[0][1].json()
        drawn = f"{len(found['features']):,} of {found['total']:,}"
        yield {"request": view, **figures([each for each, _ in replies]), "drawn": drawn}


def expected_sites(
    table, search="", filters=None, sort=None, descending=False, offset=0, within=None
):
    """The page of sites that Arrow finds in the input."""
    if search:
        found = pc.match_substring(table["site"], search, ignore_case=True)
        table = table.filter(pc.or_(found, pc.equal(table["samples"].cast("string"), search)))
    table = table.filter(pc.greater(table["samples"], 4000)) if filters else table
    table = table.filter(pc.greater_equal(table["longitude"], 0)) if within else table
    table = table.sort_by([(sort, "descending" if descending else "ascending")]) if sort else table
    return table["site"][offset : offset + 100].to_pylist()


def rows(client, table):
    """A page of rows, and then the count of all that match, which the page shows when it comes."""
    for name, query in QUERIES.items():
        replies = [timed(client, "features/table/rows", name="points", **query) for _ in range(3)]
        sites = [row["values"][0] for row in replies[0][1].json()["rows"]]
        assert sites == expected_sites(table, **query), name
        counting, _ = timed(client, "features/table/count", name="points", **query)
        times = figures([each for each, _ in replies])
        yield {"request": name, **times, "its count ms": f"{counting:.0f}"}


def history(folder):
    """Each day is one full tile of float noise, which is the slowest to decode."""
    workspace, values = Workspace(folder), noise((512, 512))
    if not workspace.file.exists():
        for number in range(DAYS):
            day = date(2020, 1, 1) + timedelta(number)
            write_tif(folder / f"scenes/{day:%Y%m%d}.tif", values + number)
        grid = {"crs": "EPSG:32633", "resolution": 30}
        grid["bounds"] = [500_010, 6e6 - 30 * 512, 500_010 + 30 * 512, 6e6]
        daily = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": grid}
        workspace.write(products={"mosaic": daily, "cube": {"type": "cube", "mosaic": "mosaic"}})
    assert workspace.run().ok
    with serving(folder) as client:
        for name in ("mosaic", "cube"):
            times, day = [], f"rasters/{name}/2020-01-01"
            timed(client, day)
            for row in (10, 255, 500):
                took, reply = timed(client, f"{day}/pixel", x=500_025, y=6e6 - 30 * row - 15)
                found = np.ravel(list(reply.json()["values"].values())).astype("float32")
                assert np.array_equal(found, values[row, 0] + np.arange(DAYS, dtype="float32"))
                times.append(took)
            yield {"request": f"a pixel of a {name}, {DAYS:,} days", **figures(times)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir(), "strandline-bench")
    )
    args = parser.parse_args()
    if "tiles" in args.cases:
        print_table(tiles(args.cache.resolve()))
    if "history" in args.cases:
        print_table(list(history(args.cache.resolve() / "pixel-history")))
    if {"points", "rows"} & set(args.cases):
        with tempfile.TemporaryDirectory() as folder:
            for database, client in loaded(Path(folder)):
                print(database)
                if "rows" in args.cases:
                    print_table(list(rows(client, pyarrow.csv.read_csv(f"{folder}/points.csv"))))
                if "points" in args.cases:
                    print_table(list(points(client)))


if __name__ == "__main__":
    main()
