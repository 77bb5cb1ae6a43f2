import gzip
import io
import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

from strandline.errors import LayerError
from strandline.formats.vector.features import sidecars
from tests.support.shared import SHARED, needs_shared

LINE = "LINESTRING ZM (1 2 3 4, 5 6 7 8)"


def write(path, shapes=("POINT (1 2)",), crs="EPSG:4326", kind="Unknown", layer=None, **columns):
    encoded = shapely.to_wkb(shapely.from_wkt(list(shapes)), flavor="iso")
    table = pa.table(
        {**(columns or {"v": [1] * len(shapes)}), "geom": pa.array(encoded, pa.binary())}
    )
    pyogrio.write_arrow(table, path, layer=layer, geometry_name="geom", geometry_type=kind, crs=crs)


@pytest.mark.filterwarnings("ignore:Measured")
@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.fgb"])
def test_gdal_formats_keep_z_m_and_types(read, tmp_path, name):
    kind = "Measured 3D LineString"
    write(tmp_path / name, [LINE], kind=kind, code=["007"], big=[2**53 + 1], town=["Łódź"])
    found = read(name)
    assert (found.wkt, found.features.dimensions) == ([LINE], {"XYZM"})
    assert (found["code"], found["big"], found["town"]) == (["007"], [2**53 + 1], ["Łódź"])


def test_geopackage_layers_ids_and_times(read, tmp_path):
    moment = datetime(2024, 1, 31, 12, tzinfo=UTC)
    write(tmp_path / "a.gpkg", layer="one")
    write(tmp_path / "a.gpkg", [None], layer="two", fid=[41], at=[moment], day=[date(2024, 1, 1)])
    with pytest.raises(LayerError, match="several layers: one, two"):
        read("a.gpkg")
    found = read("a.gpkg", layer="TWO")
    assert (found["fid"], found["at"], found["day"]) == ([41], [moment], [date(2024, 1, 1)])
    assert found.wkt == [None]


@pytest.mark.parametrize("cut", ["a.shp", "a.shx", "a.dbf", "a.fgb", "a.gpkg"])
def test_a_file_cut_short_is_refused(read, tmp_path, cut):
    name = cut if cut in ("a.fgb", "a.gpkg") else "a.shp"
    write(tmp_path / name, ["POINT (1 2)"] * 50)
    data = (tmp_path / cut).read_bytes()
    (tmp_path / cut).write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(LayerError, match="damaged"):
        read(name)


def test_a_shapefile_without_a_crs_needs_one(read, tmp_path):
    write(tmp_path / "a.shp")
    (tmp_path / "a.prj").unlink()
    assert "in/a.prj" in sidecars("in/a.shp")
    with pytest.raises(LayerError, match="Set 'source_crs'"):
        read("a.shp")
    assert read("a.shp", source_crs="EPSG:4326").wkt == ["POINT (1 2)"]


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.fgb", "a.json", "a.kml", "a.parquet"])
def test_a_vrt_under_another_suffix_reads_nothing(read, tmp_path, name):
    (tmp_path / "other.csv").write_text("v,w\n1,2\n")
    source = f"<SrcDataSource>{tmp_path}/other.csv</SrcDataSource>"
    layer = f'<OGRVRTLayer name="other">{source}</OGRVRTLayer>'
    with pytest.raises(LayerError, match=f"^{name}"):
        read(name, f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")


def test_a_geopackage_cannot_mount_another_file(read, tmp_path):
    write(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        sql = "CREATE VIRTUAL TABLE t USING VirtualOGR('other.csv')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 't', 't', 0, ?)", [sql])
    with pytest.raises(LayerError, match="virtual table"):
        read("a.gpkg")


def test_zip_members_are_unpacked_under_our_own_names(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../../out.csv", "lon,lat\n1,2\n")
        archive.writestr("__MACOSX/._out.csv", "")
        archive.writestr("README.txt", "")
    assert read("a.zip").wkt == ["POINT (1 2)"]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]


def test_kml_keeps_every_folder_and_field(read):
    mark = (
        "<Folder><name>{}</name><Placemark><name>P</name><ExtendedData>"
        '<Data name="Name"><value>007</value></Data></ExtendedData>{}</Placemark></Folder>'
    )
    point = "<Point><coordinates>1, 2, 3</coordinates></Point>"
    found = read(
        "a.kml", f"<kml><Document>{mark.format('a', point)}{mark.format('b', '')}</Document></kml>"
    )
    assert found.wkt == ["POINT Z (1 2 3)", None]
    assert (found["feature_name"], found["Name"]) == (["P", "P"], ["007", "007"])
    assert read("a.kml", layer="b")["folder"] == ["b"]


def test_kml_loads_no_entity(read, tmp_path):
    (tmp_path / "other.txt").write_text("private")
    doctype = f'<!DOCTYPE kml [<!ENTITY e SYSTEM "{tmp_path}/other.txt">]>'
    with pytest.raises(LayerError, match="undefined entity"):
        read("a.kml", doctype + "<kml><Placemark><name>&e;</name></Placemark></kml>")


def test_geoparquet_types_and_native_points(read, tmp_path):
    geo = {"primary_column": "g", "columns": {"g": {"encoding": "point"}}}
    columns = {
        "g": [{"x": 1.0, "y": 2.0}],
        "big": pa.array([2**64 - 1], pa.uint64()),
        "single": pa.array([0.1], pa.float32()),
        "exact": [Decimal("0.12345678901234567890")],
        "nested": [{"a": [1]}],
    }
    pq.write_table(pa.table(columns, metadata={"geo": json.dumps(geo)}), tmp_path / "a.parquet")
    found = read("a.parquet")
    assert found.wkt == ["POINT (1 2)"]
    assert list(found.rows[0].values())[:4] == [
        str(2**64 - 1), 0.1, "0.12345678901234567890", '{"a":[1]}',
    ]  # fmt: skip


def test_a_coarse_datum_shift_is_refused_until_allowed(read):
    if pyproj.crs.CoordinateOperation.from_epsg(15851).grids[0].available:
        pytest.skip("the NAD27 grids are installed")
    with pytest.raises(LayerError, match=r"datum shift is 'NAD27 to WGS 84.*allow_coarse_datum"):
        read("a.csv", "lon,lat\n-106,35\n", source_crs="EPSG:4267")
    found = read("a.csv", source_crs="EPSG:4267", allow_coarse_datum=True)
    assert found.shapes[0].x == pytest.approx(-106.00056, abs=1e-4)
    assert "NAD27 to WGS 84" in found.notes


def test_no_datum_shift_at_all_is_refused(read):
    with pytest.raises(LayerError, match="Ballpark"):
        read("a.csv", "x,y\n500000,4000000\n", source_crs="+proj=utm +zone=13 +ellps=clrk66")


COUNTS = {
    "geojson/countries.geo.json": 180,
    "geojson/PB2002_plates.json": 54,
    "geojson/usgs_earthquakes_all_week.geojson": 1513,
    "geojson/nws_alerts.json": 2,
    "geojson/nws_stations.json": 41,
    "geojson/populated_places_epsg3857.json": 243,
    "geojson/tl_2018_51685_roads.json": 256,
    "geojson/quakes.ndjson": 44,
    "csv/co2_mlo_surface-flask_1_ccgg_event.txt": 9931,
    "csv/UrbanTestBed-Metadata - INFLUX.csv": 15,
    "csv/isd-history.csv": 30050,
    "csv/nwis_sites.txt": 206,
    "csv/CatalogoEstaçõesAutomáticas.csv": 566,
    "csv/DOITT_SUBWAY_STATION_01_13SEPT2010.csv": 470,
    "shapefile/naturalearth_lowres.zip": 177,
    "shapefile/codepage.zip": 2,
    "shapefile/TM_WORLD_BORDERS_SIMPL-0.3.zip": 246,
    "gpkg/mtq.gpkg": 10,
    "flatgeobuf/countries.fgb": 179,
    "geoparquet/example_1.1.parquet": 5,
    "geoparquet/example_2.0.parquet": 5,
    "kml/counties_ny_export.kml": 62,
    "kml/usdm130806.kmz": 5,
    "xlsx/GVP_Volcano_List_Holocene.xlsx": 1398,
}
DECLARED = {
    "gpkg/mtq.gpkg": {"layer": "lines"},
    "shapefile/TM_WORLD_BORDERS_SIMPL-0.3.zip": {"source_crs": "EPSG:4326"},
}
TEXTS = {
    "shapefile/naturalearth_lowres.zip": ("name", "Côte d'Ivoire"),
    "shapefile/codepage.zip": ("field", "Hněvošický háj"),
    "shapefile/TM_WORLD_BORDERS_SIMPL-0.3.zip": ("NAME", "Åland Islands"),
    "csv/isd-history.csv": ("USAF", "007026"),
    "csv/nwis_sites.txt": ("site_no", "03161500"),
}


@needs_shared
@pytest.mark.parametrize("name", COUNTS)
def test_real_files(read, name):
    found = read(SHARED / "vector" / name, **DECLARED.get(name, {}))
    assert len(found.rows) == COUNTS[name]
    if name in TEXTS:
        assert TEXTS[name][1] in found[TEXTS[name][0]]


@needs_shared
@pytest.mark.parametrize(
    "name", ["geojson/countries.geo.json", "kml/usdm130806.kmz", "gpkg/mtq.gpkg"]
)
def test_real_geometries_agree_with_gdal(read, name):
    path, declared = SHARED / "vector" / name, DECLARED.get(name, {})
    meta, _, encoded, _ = pyogrio.raw.read(path, **declared)
    move = pyproj.Transformer.from_crs(meta["crs"], "EPSG:4326", always_xy=True).transform
    theirs = shapely.transform(shapely.from_wkb(encoded), move, interleaved=False)
    assert shapely.equals_exact(read(path, **declared).shapes, theirs, 1e-12).all()


def change(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.mark.parametrize("name", ["ogr_empty_table", "dropped"])
def test_a_geopackage_has_the_layers_that_gdal_lists(read, tmp_path, name):
    pyogrio.write_arrow(pa.table({"v": [7]}), tmp_path / "a.gpkg", layer="t")
    change(
        tmp_path / "a.gpkg",
        "CREATE TABLE ogr_empty_table (fid INTEGER PRIMARY KEY, geom GEOMETRY);"
        f"INSERT INTO gpkg_contents (table_name, data_type) VALUES ('{name}', 'features');"
        f"INSERT INTO gpkg_geometry_columns VALUES ('{name}', 'geom', 'GEOMETRY', 0, 0, 0)",
    )
    assert read("a.gpkg")["v"] == [7]


ESRI_JSON = b'{"geometryType": "esriGeometryPoint", "features": [{"geometry": {"x": 1, "y": 2}}]}'


def zip_of(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, b"\xff")
    return content.getvalue()


def test_a_refusal_gives_the_true_cause(read, tmp_path):
    change(tmp_path / "plain.gpkg", "CREATE TABLE t (v)")
    write(tmp_path / "a.fgb")
    old = b"fgb\x02" + (tmp_path / "a.fgb").read_bytes()[4:]
    for name, content, cause in (
        ("plain.gpkg", None, "SQLite database, but no GeoPackage"),
        ("a.fgb", old, "version 2 of the FlatGeobuf format"),
        ("b.gpkg", b"", "is empty"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "has a password, or is an XLS file"),
        ("page.csv", b"\n<!DOCTYPE html>\n<p>Log in</p>", "is a web page"),
        ("page.zip", b"<html></html>", "is a web page"),
        ("lfs.gpkg", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("said.json", b'{"error": {"code": 499}}', "server's error message"),
        ("packed.geojson", gzip.compress(b"{}"), "gzip"),
        ("topo.json", b'{"type": "Topology", "arcs": []}', "TopoJSON"),
        ("esri.json", ESRI_JSON, "Esri JSON"),
        ("zip.kml", zip_of("doc.kml"), "Rename it to end in .zip, .kmz"),
        ("gdb.zip", zip_of("x.gdb/a00000001.gdbtable"), "File Geodatabase is damaged"),
        ("nested.zip", zip_of("inner.zip"), "holds another archive"),
    ):
        with pytest.raises(LayerError, match=cause):
            read(name, content)


@pytest.mark.filterwarnings("error")
def test_a_value_that_gdal_would_change_is_refused_and_its_other_warnings_are_notes(read, tmp_path):
    write(tmp_path / "a.shp", depth=[12.5], v=[1])
    (tmp_path / "a.dbf").write_bytes((tmp_path / "a.dbf").read_bytes().replace(b"12.5", b"12,5"))
    with pytest.raises(LayerError, match=r"does not fit the type of its column.*'12,5"):
        read("a.shp")
    assert read("a.shp", select="v")["v"] == [1]
    write(tmp_path / "a.gpkg")
    change(tmp_path / "a.gpkg", "PRAGMA application_id = 0")
    assert read("a.gpkg").notes.count("GDAL says: GPKG: bad application_id") == 1
