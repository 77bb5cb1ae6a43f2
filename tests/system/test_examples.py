"""The `init` examples run as written, with only their addresses pointed at stand-ins."""

import json
from datetime import UTC, datetime, time, timedelta
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml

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
            name: workspace.path(f"{DAY:%Y-%m-%d}", product=name) for name in project["products"]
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


def test_ecmwf(run, serve):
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
    cogs = run(
        "ecmwf", ifs=serve(Website({f"{stem}.grib2": content, f"{stem}.index": index.encode()}))
    )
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
