"""The inputs and products that the page is tested on."""

import json

import numpy as np
import rasterio

from tests.support.rasters import flat, noise, write_tif

MARKUP = "<img src=x onerror=alert(1)>"
DAYS = ("2024-03-01", "2024-03-02", "2024-03-04")
WEST, NORTH, CELL = -600_000, 500_000, 1000
POLAR = {"crs": "EPSG:3413", "resolution": CELL, "bounds": [WEST, -600_000, 700_000, NORTH]}
SOURCES = {
    "scenes": {"type": "files", "path": "scenes"},
    "wells": {"type": "table", "path": "wells.csv", "timezone": "UTC"},
}
CROWD = 25_000


def scene(index):
    """Around the pole, 1,000 by 1,200 px, 100 px from the grid's west edge."""
    values = noise((1000, 1200), index).round() + 100 * index
    values[400:600, 400:600] = 10 + index
    return values


def files(path):
    return {"type": "files", "path": path}


def rasters(folder):
    for index, day in enumerate(DAYS):
        name = f"{MARKUP}_{day.replace('-', '')}.tif"
        place = {"crs": "EPSG:3413", "origin": (WEST + 100 * CELL, NORTH), "cell": CELL}
        write_tif(folder / "scenes" / name, scene(index), nodata=np.nan, **place)
    # With no declared grid, each of these days has its own.
    colours = np.stack([flat(value, (40, 40), "uint8") for value in (200, 100, 50)])
    write_tif(folder / "photos/20240301.tif", colours, photometric="RGB")
    write_tif(folder / "photos/20240302.tif", colours, "EPSG:4326", (179, 10), 0.05)
    classes = write_tif(folder / "classes/20240301.tif", flat(3, dtype="uint8"), nodata=0)
    with rasterio.open(classes, "r+") as raster:
        raster.write_colormap(1, {3: (10, 200, 30, 255)})
    packed = noise((1100, 700), dtype="int16")
    write_tif(folder / "theirs/20240301.tif", packed, nodata=7, scales=[0.5], offsets=[3])
    return {
        "ice": {"type": "mosaic", "source": "scenes", "grid": POLAR, "description": MARKUP},
        "ice-cube": {"type": "cube", "mosaic": "ice", "stale_after": "2d"},
        "photos": {"type": "mosaic", "source": files("photos")},
        "classes": {"type": "mosaic", "source": files("classes")},
        "theirs": {"type": "cube", "source": files("theirs")},
        "unbuilt": {"type": "mosaic", "source": "scenes"},
    }


def tables(folder):
    (folder / "plots").mkdir(parents=True)
    square = [[[10, 50], [11, 50], [11, 51], [10, 51], [10, 50]]]
    feature = {
        "type": "Feature",
        "properties": {"name": MARKUP, "<b>size": 2**60 + 1, "is_wet": True, "day": "2024-03-01"},
        "geometry": {"type": "Polygon", "coordinates": square},
    }
    collection = {"type": "FeatureCollection", "features": [feature]}
    (folder / "plots/it's a #plot.geojson").write_text(json.dumps(collection))
    (folder / "plots/arctic.csv").write_text(
        "name,longitude,latitude\neast,179.9,80\nwest,-179.9,80\nfar,0,70\n"
    )
    places = np.random.default_rng(0).uniform((-100, 30), (-90, 40), (CROWD, 2)).round(5)
    rows = "".join(f"{n},{lon},{lat}\n" for n, (lon, lat) in enumerate(places))
    (folder / "crowd.csv").write_text("n,longitude,latitude\n" + rows)
    readings = [
        f"{site},{year}-06-01T00:00,waterlevel,{100 + slope * (year - 2010)},ft,{lon},{lat}\n"
        for site, slope, lon, lat in (
            ("a", 1, -105, 33),
            (MARKUP, -2, -104.9, 33.1),
            ("c", 0, -104.8, 33.2),
        )
        for year in range(2010, 2024)
    ]
    header = "site,time,parameter,value,unit,longitude,latitude\n"
    (folder / "wells.csv").write_text(header + "".join(readings))
    return {
        "plots": {"type": "layer", "source": files("plots"), "table_template": "{}"},
        "crowd": {"type": "layer", "source": files("crowd.csv")},
        "trends": {"type": "trend", "sources": ["wells"], "parameter": "waterlevel"},
    }
