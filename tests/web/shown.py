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
    "gauges": {"type": "table", "path": "gauges.csv"},
    "lab": {
        "type": "table",
        "path": "lab.csv",
        "exclude": [{"site": "L1", "from": "2014-01-01", "to": "2014-01-01", "reason": "spilt"}],
    },
}
READINGS = "site,time,parameter,value,unit,longitude,latitude\n"
ARSENIC = (0.004, "<0.002", "ND", ">0.02", 7, 0.003)
CROWD = 25_000


def scene(index):
    """Around the pole, 1,000 by 1,200 px, 100 px from the grid's west edge."""
    values = noise((1000, 1200), index).round() + 100 * index
    values[400:600, 400:600] = 10 + index
    return values


def square(side):
    bounds = [500_010, 6_000_000 - 30 * side, 500_010 + 30 * side, 6_000_000]
    return {"crs": "EPSG:32633", "resolution": 30, "bounds": bounds}


def files(path):
    return {"type": "files", "path": path}


def rasters(folder):
    return rasters_of_the_world(folder) | classes_and_series(folder)


def rasters_of_the_world(folder):
    for index, day in enumerate(DAYS):
        name = f"{MARKUP}_{day.replace('-', '')}.tif"
        place = {"crs": "EPSG:3413", "origin": (WEST + 100 * CELL, NORTH), "cell": CELL}
        write_tif(folder / "scenes" / name, scene(index), nodata=np.nan, **place)
    # With no declared grid, each of these days has its own.
    colours = np.stack([flat(value, (40, 40), "uint8") for value in (200, 100, 50)])
    write_tif(folder / "photos/20240301.tif", colours, photometric="RGB")
    write_tif(folder / "photos/20240302.tif", colours, "EPSG:4326", (179, 10), 0.05)
    write_tif(folder / "true/20240301.tif", colours, photometric="RGB")
    world = noise((180, 360))
    write_tif(folder / "world/20240301.tif", world, "EPSG:4326", (-180, 90), 1, units=["1"])
    for number in range(205):
        write_tif(
            folder / f"many/g{number:03}_20240301.tif",
            flat(number, (2, 2)),
            origin=(500_010 + 60 * number, 6e6),
        )
    for day, (left, width) in enumerate([(0, 600), (650, 90)], 1):
        place = {"origin": (500_010 + 30 * left, 6e6), "nodata": 0}
        values = np.tile(np.uint16([22280, 24144][day - 1]), (600, width))
        write_tif(folder / f"drift/2024030{day}.tif", values, **place)
    for day, colour in ((1, (255, 0, 0, 255)), (2, (0, 0, 255, 255))):
        path = write_tif(folder / f"recoloured/2024030{day}.tif", flat(1, dtype="uint8"), nodata=0)
        with rasterio.open(path, "r+") as raster:
            raster.write_colormap(1, {1: colour})
    for name, value in (("a", (10, 99, 7)), ("b", (30, 1, 5))):
        values = np.stack([flat(each) for each in value])
        path = write_tif(folder / f"weather/{name}_20240301.tif", values, units=["K", "hPa", "1"])
        with rasterio.open(path, "r+") as raster:
            raster.descriptions = ("air", "pressure", "cloud")
    packed = noise((1100, 700), dtype="int16")
    write_tif(folder / "theirs/20240301.tif", packed, nodata=7, scales=[0.5], offsets=[3])
    return {
        "ice": {"type": "mosaic", "source": "scenes", "grid": POLAR, "description": MARKUP},
        "ice-cube": {"type": "cube", "mosaic": "ice", "stale_after": "2d"},
        "photos": {"type": "mosaic", "source": files("photos")},
        "true": {"type": "mosaic", "source": files("true"), "grid": square(40)},
        "true-cube": {"type": "cube", "mosaic": "true"},
        "world": {"type": "mosaic", "source": files("world"), "period": "month"},
        "many": {"type": "mosaic", "source": files("many")},
        "theirs": {"type": "cube", "source": files("theirs")},
        "recoloured": {"type": "mosaic", "source": files("recoloured")},
        "drift": {"type": "mosaic", "source": files("drift")},
        "weather": {
            "type": "mosaic",
            "source": files("weather"),
            "overlap": "max",
            "provenance": True,
        },
        "unbuilt": {"type": "mosaic", "source": "scenes"},
    }


def classes_and_series(folder):
    """The tests of a live page change `daily`."""
    # One pixel of class 9, which no overview keeps.
    cover = flat(3, (600, 600), "uint8")
    cover[:, 450:], cover[100:102, 100:102] = 5, [[3, 3], [3, 9]]
    with rasterio.open(write_tif(folder / "classes/20240301.tif", cover, nodata=0), "r+") as raster:
        raster.write_colormap(1, {3: (10, 200, 30, 255), 5: (0, 0, 255, 255), 9: (255, 0, 0, 255)})
    with rasterio.open(write_tif(folder / "cover/20240301.tif", cover, nodata=0), "r+") as raster:
        raster.update_tags(1, flag_values="3 5 9", flag_meanings="forest open_water <b>town")
    for index, day in enumerate(("20240301", "20240313", "20240325", "20240406")):
        write_tif(folder / f"repeat/pass{index}_{day}.tif", flat(index + 1.0))
    for day in (1, 2):
        write_tif(folder / f"daily/2024030{day}.tif", flat(day))
    zonal = {"mosaic": "repeat", "zones": "fields.csv", "key": "code"}
    (folder / "fields.csv").write_text("code,longitude,latitude\nF1,15.003,54.146\n")
    return {
        "classes": {"type": "mosaic", "source": files("classes"), "grid": square(600)},
        "classes-cube": {"type": "cube", "mosaic": "classes"},
        "classes-as-given": {"type": "cube", "source": files("classes")},
        "cover": {"type": "mosaic", "source": files("cover")},
        "repeat": {"type": "mosaic", "source": files("repeat"), "provenance": True},
        "by-field": {"type": "zonal", **zonal},
        "cover-by-field": {"type": "zonal", **zonal, "mosaic": "cover"},
        "daily": {"type": "mosaic", "source": files("daily"), "keep": 2},
    }


def write_gauges(folder, *sites):
    rows = (f"{site},2024-03-01,waterlevel,{ord(site)},ft,-105,{ord(site) / 3}\n" for site in sites)
    (folder / "gauges.csv").write_text(READINGS + "".join(rows))


def laboratory(folder):
    results = [
        *(
            ("L1", f"{2010 + n}-01-01", "arsenic", value, "mg/L", "dissolved")
            for n, value in enumerate(ARSENIC)
        ),
        ("L1", "2015-06-01", "arsenic", 0.5, "mg/L", "total"),
        ("L1", "2015-06-01", "nitrate", 2, "mg/L as N", ""),
        ("L1", "2016-06-01", "nitrate", 9, "mg/L", ""),
        ("L2", "2015-06-01", "arsenic", 0.001, "mg/L", "total"),
        ("L2", "2015-06-01", "algae", 3, "RFU", ""),
        ("L2", "2016-06-01", "algae", 5000, "cells/mL", ""),
        *(
            (site, "2015-06-01", "tds", 300 + 100 * n, "mg/L", "")
            for n, site in enumerate(("L1", "L2"))
        ),
    ]
    rows = "".join(",".join(map(str, each)) + ",-106,35\n" for each in results)
    (folder / "lab.csv").write_text(
        "site,time,parameter,value,unit,fraction,longitude,latitude\n" + rows
    )
    return {
        "limits": {"type": "exceedance", "sources": ["lab"], "limits": {"arsenic": 0.005}},
        "summaries": {"type": "summary", "sources": ["lab"]},
        "index": {"type": "wqi", "sources": ["lab"], "min_analytes": 1, "min_samples": 1},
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
    (folder / "wells.csv").write_text(READINGS + "".join(readings))
    write_gauges(folder, "m", "n")
    (folder / "fiji.csv").write_text(
        "name,depth,longitude,latitude\nÉcole,1,178,-17\n100%,,-179,-16.5\n=sum,900,179,-18\n"
    )
    feature["geometry"] = {"type": "MultiPoint", "coordinates": [[10, 50], [11, 51], [10.5, 50.5]]}
    (folder / "flock.geojson").write_text(json.dumps(collection))
    return laboratory(folder) | {
        "fiji": {"type": "layer", "source": files("fiji.csv")},
        "flock": {"type": "layer", "source": files("flock.geojson")},
        "latest": {"type": "summary", "sources": ["gauges"]},
        "plots": {"type": "layer", "source": files("plots"), "table_template": "{}"},
        "crowd": {"type": "layer", "source": files("crowd.csv")},
        "trends": {"type": "trend", "sources": ["wells"], "parameter": "waterlevel"},
    }
