"""The console blocks of the README and the guides print what they show, on the inputs below."""

import json
import shutil
import subprocess
from datetime import UTC, date, datetime, timedelta

import httpx
import numpy as np
import pytest
import shapely

import strandline
from tests.manual.pages import DOCS, PAGES, blocks, name_of
from tests.raster import test_netcdf
from tests.standins import cmr
from tests.support.rasters import flat, read, write_tif
from tests.support.swaths import field, scan, write_swath

TOWERS = "site,state,county,longitude,latitude\nA,NM,Taos,-105.57,36.41\nB,NM,Luna,-107.76,32.27\n"


class Inputs:
    """What each guide takes the reader to have, in a method that is named after the guide."""

    def __init__(self, reader, workspace, fixture):
        self.reader, self.workspace, self.fixture = reader, workspace, fixture
        self.folder = reader.folder

    def chart(self, name, values):
        return write_tif(self.folder / name, values, "EPSG:3413", (240_000, -890_000), 1000)

    def scenes(self, days=(1, 2), ending=""):
        for day in days:
            self.chart(f"scenes/ice_2024030{day}{ending}.tif", flat(10 * day))

    projects = cubes = scenes

    def mosaics(self):
        later = shutil.ignore_patterns("*_2024030[23]T*")
        shutil.copytree(self.fixture("demo_scenes"), self.folder / "scenes", ignore=later)

    README = mosaics

    def composites(self):
        for day in ("03", "13", "23"):
            for band, value in (("red", 1), ("nir", 3), ("scl", 4)):
                self.chart(f"scenes/2024-06-{day}_{band}.tif", flat(value))

    def grids(self):
        mapping = {"grid_mapping_name": "polar_stereographic", "proj4_string": test_netcdf.HUGHES}
        test_netcdf.write(
            self.folder / "osisaf/ice_conc.nc",
            crs=("", np.int32(0), mapping),
            time=("time", [12.0, 36.0], {"units": "hours since 2024-03-01"}),
            xc=("xc", np.arange(-95.0, 100, 10), {"units": "km"}),
            yc=("yc", np.arange(95.0, -100, -10), {"units": "km"}),
            ice_conc=("time yc xc", flat(80, (2, 20, 20)), {"grid_mapping": "crs", "units": "%"}),
        )

    def zonal(self):
        self.scenes()
        boxes = {
            "north": (242_000, -898_000, 250_500, -892_000),
            "east": (255_000, -905_000, 265_000, -900_000),
        }
        rows = "".join(f'{name},"SRID=3413;{shapely.box(*box)}"\n' for name, box in boxes.items())
        (self.folder / "sectors.csv").write_text(f"sector,wkt\n{rows}")

    def swaths(self):
        for orbit in (0, 1):
            lon, lat = scan(10, 136, 79, -25 * orbit, nadir_km=10)
            waves = field(lon, lat, 3000).astype("float32")
            write_swath(
                self.folder / f"l2p/20240301{orbit:02}0000-L2P.nc",
                lon,
                lat,
                sea_surface_temperature=(waves + 275, {"units": "K"}),
                quality_level=np.where(waves < 2, 5, 1).astype("int8"),
            )

    def files(self):
        for day in ("01", "02"):
            self.chart(f"charts/ice_{day}-02-2024.tif", flat(1))

    def daily(self):
        """Three days of bursts that end yesterday, which the page calls 1 to 3 March 2024."""
        asf = self.fixture("serve")(cmr.Cmr())
        burst = write_tif(self.folder / "b.tif", flat(0.01), "EPSG:32606", (4e5, 6.8e6))
        for number in (1, 2, 3):
            said, day = date(2024, 3, number), datetime.now(UTC).date() - timedelta(4 - number)
            name = f"OPERA_L2_RTC-S1_T131-279916-IW1_{day:%Y%m%d}T162856Z_{day:%Y%m%d}T232622Z"
            name += "_S1A_30_v1.0"
            files = {f"{name}_{band}.tif": burst.read_bytes() for band in ("VV", "VH")}
            asf.add(name, files, collection=cmr.OPERA, box=(-149, 61, -148, 62))
            self.reader.shown_as |= {str(day): str(said), f"{day:%Y%m%d}": f"{said:%Y%m%d}"}
        addresses = {key: value for key, value in asf.source().items() if key != "collections"}
        self.reader.stand_ins["type: cmr"] = json.dumps(addresses)[1:-1]
        self.reader.environment["EARTHDATA_TOKEN"] = cmr.TOKEN

    catalogues = daily

    def stores(self):
        self.scenes()
        self.reader.stand_ins["polar-products"] = self.fixture("s3").bucket

    def layers(self):
        self.reader.save("towers/towers.csv", TOWERS)

    publishing = layers

    def load(self):
        self.reader.save("towers.csv", TOWERS)
        line = {"type": "LineString", "coordinates": [[-105.6, 36.4], [-105.9, 35.7]]}
        road = {"type": "Feature", "properties": {"name": "NM 68"}, "geometry": line}
        self.reader.save("roads.geojson", json.dumps(road))

    def from_gdal(self):
        self.scenes(days=[1])
        self.chart("scenes/ice_20240302.tif", flat(20, (10, 10)))
        self.load()

    def from_veda(self):
        bucket = self.fixture("s3")
        for name in ("co2", "ch4"):
            bucket.put(f"csv/NOAA/{name}.csv", TOWERS.encode())
        self.reader.stand_ins["ghg-store"] = bucket.bucket

    def derived(self):
        rows = [f"W1,{2018 + n}-03-01,waterlevel,{30 + n},ft,-104.5,33.4\n" for n in range(6)]
        rows += ["W1,2024-03-01,arsenic,14,ug/L,-104.5,33.4\n"]
        header = "site,date,parameter,value,unit,longitude,latitude\n"
        self.reader.save("lab/wells.csv", header + "".join(rows))

    def mosaic_named(self, name, match="*.tif"):
        source = {"type": "files", "path": "scenes", "match": match}
        self.workspace.write(products={name: {"type": "mosaic", "source": source}})

    def workers(self):
        self.scenes()
        self.mosaic_named("ice")

    serve = workers

    def operating(self):
        """One day's granule is empty, and another day's COG is cut short."""
        self.scenes(days=(1, 2, 4, 5))
        self.reader.save("scenes/ice_20240303.tif", "")
        self.mosaic_named("sea-ice")
        self.workspace.run()
        cog = self.workspace.path("2024-03-02", product="sea-ice")
        cog.write_bytes(cog.read_bytes()[:-20])

    def editing(self):
        self.scenes(ending="_VV")
        self.scenes(ending="_VH")
        self.mosaic_named("ice", "*_VV.tif")
        assert self.workspace.run().ok

    def deploying(self):
        subprocess.run(["git", "init", "--quiet"], cwd=self.folder, check=True)

    maap = deploying

    def raster_plugins(self):
        (self.folder / "arrays").mkdir()
        np.save(self.folder / "arrays/2024-03-01.npy", np.full((90, 180), 250.0))


GUIDES = [page for page in PAGES if page.parent.name != "tutorials" and blocks(page, "console")]


@pytest.fixture(scope="module")
def demo_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    strandline.demo(folder)
    return folder / "generated-scenes"


@pytest.fixture
def follow(reader, workspace, request):
    def follow(page):
        inputs = Inputs(reader, workspace, request.getfixturevalue)
        getattr(inputs, page.stem.replace("-", "_"), lambda: None)()
        reader.follow(page)

    return follow


@pytest.mark.parametrize(
    "page", [each for each in GUIDES if "plugins" not in each.stem], ids=name_of
)
def test_a_guide_prints_what_it_shows(page, follow):
    follow(page)


def test_the_plugins_show_in_status_verify_and_the_page(follow, reader):
    page = DOCS / "guides/plugins.md"
    assert {"$ strandline status", "$ strandline verify"} <= set(page.read_text().splitlines())
    follow(page)
    reader.check("strandline serve", "Serving on http://127.0.0.1:8000. Stop with Ctrl-C.")
    overview = httpx.get(f"http://127.0.0.1:{reader.ports['8000']}/page/project").json()
    lines = {line["name"]: (line["type"], line["state"]) for line in overview["lines"]}
    assert lines["wells"] == ("district", "ok")
    assert lines["wells-by-status"] == ("tally", "ok")


def test_the_product_of_each_sites_readings_gives_the_ratio_that_the_usgs_reports(reader):
    reader.save("sar.py", blocks(DOCS / "guides/plugins.md", "python")[-1])
    points = '[project.entry-points."strandline.products"]\nsar = "sar:Sar"\n'
    reader.save("pyproject.toml", f'[project]\nname = "sar"\n{points}')
    reader.install()
    reader.save(
        "lab.csv", "site,date,Ca (mg/L),Mg (mg/L),Na (mg/L)\nW1,2024-03-01,69.7,15.3,57.6\n"
    )
    product = "{type: sar, sources: [{type: table, path: lab.csv}], export: geojson}"
    reader.save("strandline.yaml", f"products:\n  sar: {product}\n")
    printed, status = reader.run("strandline run")
    assert status == 0, printed
    [feature] = json.loads((reader.folder / "out/exports/sar/sar.geojson").read_text())["features"]
    assert feature["properties"]["sar"] == pytest.approx(1.63, abs=0.005)


def test_the_raster_plugins_make_a_mosaic(follow, workspace):
    follow(DOCS / "guides/raster-plugins.md")
    assert (read(workspace.path("2024-03-01", product="temperature")) == 250).all()
