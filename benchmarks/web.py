"""The page: tiles of a day on the 170,000 px grid, and a layer of a million points.

    python -m benchmarks.web [tiles] [points]

Requests go one at a time over HTTP to `strandline serve`. Each tile is asked for once. A view of
the layer is timed in Chromium too, from the click until its points are drawn.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import strandline
from benchmarks import mosaic
from benchmarks.harness import print_table
from benchmarks.layers import write_points
from tests.support.postgres import INSTALL, running_cluster, server_programs
from tests.web import browser
from tests.web.serving import serving

TILES_A_ZOOM, POINTS = 20, 1_000_000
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


def points(folder):
    if (programs := server_programs()) is None or browser.chromium_path() is None:
        raise SystemExit(browser.INSTALL if programs else INSTALL)
    write_points(folder / "points.csv", POINTS, np.random.default_rng(0))
    rows = []
    with running_cluster(programs) as cluster, cluster.database() as url:
        for name, database in (("GeoPackage", str(folder / "points.gpkg")), ("PostGIS", url)):
            assert strandline.load(folder / "points.csv", database=database).ok
            with serving(folder, "--database", database) as client, browser.chromium() as chromium:
                for view, times in in_browser(chromium, client).items():
                    rows.append({"database": name, "view": view, **figures(times)})
                for view, box in VIEWS.items():
                    frame = {"name": "points", "bbox": ",".join(map(str, box)), "pixel": 0.01}
                    replies = [timed(client, "features/table/shapes", **frame) for _ in range(5)]
                    found = replies[0][1].json()
                    drawn = f"{len(found['features']):,} of {found['total']:,}"
                    times = [each for each, _ in replies]
                    rows.append({"database": name, "view": view, **figures(times), "drawn": drawn})
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["tiles", "points"], help="tiles, points")
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir(), "strandline-bench")
    )
    args = parser.parse_args()
    if "tiles" in args.cases:
        print_table(tiles(args.cache.resolve()))
    if "points" in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            print_table(points(Path(folder)))


if __name__ == "__main__":
    main()
