"""The `init` examples run as written, with only their addresses pointed at stand-ins."""

import json
from datetime import UTC, datetime, time, timedelta
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml
from pyproj import Transformer

import strandline
from strandline.commands.demo.safe import Acquisition, write_product
from tests.raster import test_grib, test_netcdf
from tests.standins import cdse, cmems, cmr, stac
from tests.standins.server import Website
from tests.support.rasters import flat, read, write_tif

DAY = datetime.combine(datetime.now(UTC).date() - timedelta(2), time(), UTC)
ADDRESSES = ("url", "login_url", "download_url", "trusted_hosts")


@pytest.fixture
def run(workspace, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", cmr.TOKEN)

    def run(example, **servers):
        project = yaml.safe_load(strandline.init(example, workspace.file).read_text())
        assert project["sources"].keys() == servers.keys()
        for name, source in project["sources"].items():
            if isinstance(server := servers[name], Website):
                source["url"] = server.url + urlsplit(source["url"]).path
            else:
                source |= {key: value for key, value in server.source().items() if key in ADDRESSES}
        workspace.write(**project)
        report = workspace.run()
        assert report.ok, (report.failures, report.plan.errors)
        return {
            name: workspace.path(str(product.periods.key(DAY.date())), product=name)
            for name, product in strandline.load_project(workspace.file).products.items()
            if product.type == "mosaic"
        }

    return run


def test_sentinel1_arctic(run, workspace, serve):
    asf = serve(cmr.Cmr())
    asf.collections |= {f"SENTINEL-1{unit}_DP_GRD_MEDIUM": f"C{ord(unit)}-ASF" for unit in "CD"}
    for start in (DAY, DAY + timedelta(1)):
        scene = Acquisition(start, polarizations=("HH", "HV"))
        product = write_product(scene, workspace.folder, sigma0=0.1)
        asf.add(scene.name, product.read_bytes(), box=(-1, 79, 1, 81))
    cogs = run("sentinel1-arctic", ew=asf, copernicus=serve(cdse.Cdse()))
    assert np.nanmean(read(cogs["s1-hh"], overview_level=6)) == pytest.approx(-10, abs=0.02)
    assert (cogs["s1-hv"].exists(), len(asf.downloads())) == (True, 1)


def test_opera_rtc(run, workspace, serve):
    asf = serve(cmr.Cmr())
    burst = write_tif(
        workspace.folder / "burst.tif", flat(0.01), "EPSG:32606", (4e5, 6.8e6)
    ).read_bytes()
    for day in (DAY, DAY + timedelta(1)):
        name = (
            f"OPERA_L2_RTC-S1_T131-279916-IW1_{day:%Y%m%d}T162856Z_{day:%Y%m%d}T232622Z_S1A_30_v1.0"
        )
        files = {f"{name}_{band}.tif": burst for band in ("VV", "VH")}
        asf.add(name, files, collection=cmr.OPERA, box=(-149, 61, -148, 62))
    assert np.nanmean(read(run("opera-rtc", opera=asf)["rtc-vh"])) == pytest.approx(-20)


def test_osisaf(run, workspace, serve):
    on = {"grid_mapping": "Polar_Stereographic_Grid"}
    mapping = {"grid_mapping_name": "polar_stereographic", "proj4_string": test_netcdf.HUGHES}
    file = test_netcdf.write(
        workspace.folder / "ice.nc",
        Polar_Stereographic_Grid=("", np.int32(0), mapping),
        time=("time", [12.0], {"units": f"hours since {DAY:%Y-%m-%d}"}),
        xc=("xc", np.arange(-3845.0, 3750, 10), {"units": "km"}),
        yc=("yc", np.arange(5845.0, -5350, -10), {"units": "km"}),
        ice_conc=("time yc xc", flat(8000, (1, 1120, 760), "int16"), on | {"scale_factor": 0.01}),
        ice_type=(
            "time yc xc",
            flat(3, (1, 1120, 760), "int8"),
            on | {"flag_values": np.int8([1, 2, 3, 4])},
        ),
    )
    folder = "/thredds/fileServer/osisaf/met.no/ice/{0}/{1:%Y/%m}"
    path = folder + "/ice_{0}_nh_polstere-100_multi_{1:%Y%m%d}1200.nc"
    site = serve(Website({path.format(kind, DAY): file for kind in ("conc", "type")}))
    cogs = run("osisaf", concentration=site, type=site)
    assert (test_netcdf.unpacked(cogs["ice-concentration"]) == 80).all()
    assert (read(cogs["ice-type"]) == 3).all()


@pytest.fixture
def ifs(serve):
    content, index = b"", ""
    fields = {
        "msl": ((3, 1), 0, 1.0),
        "2t": ((0, 0), 2, 250.0),
        "10u": ((2, 2), 10, 3.0),
        "10v": ((2, 3), 10, 4.0),
    }
    for name, (code, height, value) in fields.items():
        message = test_grib.message(
            np.full((19, 36), value) + np.eye(19, 36, -18), code, (test_grib.HEIGHT, height)
        )
        index += (
            json.dumps({"param": name, "_offset": len(content), "_length": len(message)}) + "\n"
        )
        content += message
    stem = f"/forecasts/{DAY:%Y%m%d}/00z/ifs/0p25/oper/{DAY:%Y%m%d}000000-0h-oper-fc"
    return serve(Website({f"{stem}.grib2": content, f"{stem}.index": index.encode()}))


def test_ecmwf_weather(run, ifs):
    cogs = run("ecmwf-weather", ifs=ifs)
    np.testing.assert_allclose(read(cogs["air-temperature"]), -23.15, atol=1e-4)
    speed, direction = read(cogs["wind"])
    assert (speed == 5).all()
    np.testing.assert_allclose(direction, 216.87, atol=0.01)


def test_ecmwf(run, ifs):
    cogs = run("ecmwf", ifs=ifs)
    assert (read(cogs["air-temperature"]) == 250).all()
    assert (np.hypot(*read(cogs["wind"])) == 5).all()


def test_cmems(run, workspace, serve):
    marine, ocean = serve(cmems.Marine(workspace.folder / "stores")), cmems.currents(DAY, 1)
    marine.publish(ocean * 0 + 0.25)
    values = read(run("cmems", ocean=marine)["currents"])
    assert (values.shape, np.nanmin(values), np.nanmax(values)) == ((2, 680, 680), 0.25, 0.25)


def test_sentinel2(run, workspace, serve):
    api, place = (
        serve(stac.Stac()),
        {"crs": "EPSG:32631", "origin": (640_000, 5_900_000), "nodata": 0},
    )
    assets = {
        key: api.asset(
            f"item/{name}.tif", write_tif(workspace.folder / f"{name}.tif", values, **place)
        )
        for key, name, values in (
            ("red", "B04", flat(1500, dtype="uint16")),
            ("scl", "SCL", flat(6, dtype="uint8")),
        )
    }
    api.add(
        f"S2B_T31UFU_{DAY:%Y%m%d}T105030_L2A",
        assets,
        collection="sentinel-2-c1-l2a",
        box=(5, 53, 6, 54),
    )
    cogs = run("sentinel2", sentinel2=api)
    assert (np.nanmax(read(cogs["red"])), np.nanmax(read(cogs["classes"]))) == (1500, 6)


def scene_at(folder, lon, lat, crs, dtype, **bands):
    """Files of 20 px at a place, and a box around them. A band's two values are its halves."""
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    files = {}
    for name, value in bands.items():
        is_mask = isinstance(value, list)
        values = flat(np.repeat(value, 10) if is_mask else value, dtype=dtype[is_mask])
        path = write_tif(folder / f"{name}.tif", values, crs, (x // 30 * 30, y // 30 * 30))
        files[name] = path.read_bytes()
    return files, (lon - 0.1, lat - 0.1, lon + 0.1, lat + 0.1)


def assert_clear_half(path, *values, pixels=200):
    for band, value in zip(read(path), values, strict=True):
        np.testing.assert_allclose(band[~np.isnan(band)], [value] * pixels, atol=1e-5)


def test_opera_rtc_masked(run, workspace, serve):
    asf, types = serve(cmr.Cmr()), ("float32", "uint8")
    for hour, power in ((3, 0.005), (16, 0.015)):
        bands = {"VH": power, "VV": 1, "mask": [0, 2]}
        files, box = scene_at(workspace.folder, -147, 61.2, 32606, types, **bands)
        start = f"{DAY:%Y%m%d}T{hour:02}2856Z"
        name = f"OPERA_L2_RTC-S1_T1{hour:02}-279916-IW1_{start}_{start}_S1A_30_v1.0"
        files = {f"{name}_{band}.tif": content for band, content in files.items()}
        asf.add(name, files, collection=cmr.OPERA, box=box)
    assert_clear_half(run("opera-rtc-masked", opera=asf)["rtc-vh"], -20)
    assert not [name for name in asf.downloads() if "VV" in name]


def test_sentinel2_ndvi(run, workspace, serve):
    api, name = serve(stac.Stac()), f"S2B_T31UFU_{DAY:%Y%m%d}T105030_L2A"
    bands = {"B04": 2000, "B08": 4000, "SCL": [4, 9]}
    files, box = scene_at(workspace.folder, 4.8, 53.1, 32631, ("uint16", "uint8"), **bands)
    packing = {"raster:bands": [{"scale": 1e-4, "offset": -0.1, "nodata": 0}]}
    assets = {
        key: api.asset(f"{name}/{band}.tif", files[band], **({} if key == "scl" else packing))
        for key, band in zip(("red", "nir", "scl"), bands, strict=True)
    }
    api.add(name, assets, collection="sentinel-2-c1-l2a", box=box)
    api.add(name.replace("UFU", "UGU"), collection="sentinel-2-c1-l2a", box=(6, 53, 7, 54))
    cogs = run("sentinel2-ndvi", sentinel2=api)
    assert_clear_half(cogs["ndvi"], 0.5, pixels=1800)
    assert_clear_half(cogs["clear-views"], 1, pixels=1800)
    assert len(api.downloads()) == 3


def test_landsat(run, workspace, serve):
    api, name = serve(stac.Stac()), f"LC09_L2SP_033036_{DAY:%Y%m%d}_{DAY:%Y%m%d}_02_T1"
    bands = {"SR_B4": 12000, "SR_B3": 11000, "SR_B2": 10000, "QA_PIXEL": [21824, 22280]}
    files, box = scene_at(workspace.folder, -106.6, 35.1, 32613, ("uint16", "uint16"), **bands)
    assets = {
        key: api.asset(f"{name}_{band}.TIF", files[band])
        for key, band in zip(("red", "green", "blue", "qa_pixel"), bands, strict=True)
    }
    api.add(f"LC09_L2SP_033036_{DAY:%Y%m%d}_02_T1", assets, collection="landsat-c2-l2", box=box)
    assert_clear_half(run("landsat", landsat=api)["true-colour"], 0.13, 0.1025, 0.075)


def test_hls(run, workspace, serve):
    nasa = serve(cmr.Cmr())
    for sensor, b05, b8a in (("L30", 3000, 1), ("S30", 1, 9000)):
        bands = {"B04": 1000, "B05": b05, "B8A": b8a, "Fmask": [64, 66]}
        files, box = scene_at(workspace.folder, -106.8, 32.2, 32613, ("int16", "uint8"), **bands)
        name = f"HLS.{sensor}.T13SCR.{DAY:%Y%j}T173900.v2.0"
        files = {f"{name}.{band}.tif": content for band, content in files.items()}
        nasa.add(name, files, collection=f"HLS{sensor}", box=box)
    assert_clear_half(run("hls", hls=nasa)["ndvi"], (0.5 + 0.8) / 2)
