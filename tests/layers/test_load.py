"""`strandline load`, with files and with VEDA configs."""

import json
import subprocess

import pytest

import strandline
from strandline.layers.rejects import bad_rows
from strandline.store.database import open_database
from tests.support.points import csv_of, names_in, write_points

POINT = {"type": "Point", "coordinates": [1, 2]}


def test_each_file_gets_a_table_and_a_second_load_does_nothing(
    workspace, database_address, database
):
    write_points(workspace.folder / "Towers-2024.v1.csv", "a")
    write_points(workspace.folder / "other" / "[wells].csv", "b")
    write_points(workspace.folder / "unasked.csv", "c")
    arguments = "load", "Towers-2024.v1.csv", "other/[wells].csv", "--database", database_address
    done = workspace.cli(*arguments)
    assert done.returncode == 0, done.stderr
    assert (names_in(database, "towers_2024.v1"), names_in(database, "[wells]")) == (["a"], ["b"])
    assert not database.exists("unasked")
    assert json.loads(workspace.invoke(*arguments, "--json").stdout)["results"] == []


def test_one_more_file_keeps_the_rows_of_the_others(tmp_path, database_address, database):
    def load(name, *rows, **options):
        file = write_points(tmp_path / name, *rows)
        return strandline.load(file, database=database_address, **options)

    assert load("2023/sites.csv", "a").ok
    assert load("2024/sites.csv", "b").ok
    assert load("more.csv", "c", table="sites").ok
    assert load("2024/sites.csv", "b2", table="sites").ok
    assert names_in(database, "sites") == ["a", "b2", "c"]
    (tmp_path / "bad.csv").write_text("name,lon,lat\nz,1,999\n")
    replacing = {"table": "sites", "flags": ["-overwrite"]}
    assert not strandline.load(tmp_path / "bad.csv", database=database_address, **replacing).ok
    assert names_in(database, "sites") == ["a", "b2", "c"]
    assert load("last.csv", "d", **replacing).ok
    assert names_in(database, "sites") == ["d"]


def test_a_keyed_table_is_not_appended_to(tmp_path, database_address, database):
    def load(name, *rows, **options):
        file = write_points(tmp_path / name, *rows)
        return strandline.load(file, database=database_address, table="t", **options)

    assert load("1.csv", "a", "b", key="name").ok
    assert "--key name" in load("2.csv", "b").plan.errors[0].message
    assert load("2.csv", "b", key="name").ok
    assert names_in(database, "t") == ["a", "b"]
    assert load("2.csv", "b", mode="overwrite").ok
    assert load("3.csv", "b").ok
    assert names_in(database, "t") == ["b", "b"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_view_is_not_loaded(tmp_path, database_address, database, mode):
    with database.transaction():
        database.execute("CREATE VIEW a AS SELECT 1 AS name")
    file = write_points(tmp_path / "a.csv", "a")
    report = strandline.load(file, database=database_address, mode=mode)
    assert "a is a view" in report.plan.errors[0].message


def test_files_of_one_name_in_a_bucket_stay_apart(s3, tmp_path):
    for year in ("2023", "2024"):
        s3.put(f"{year}/sites.csv", csv_of(f"y{year}"))
        assert strandline.load(f"{s3.url}/{year}/sites.csv", database=tmp_path / "t.gpkg").ok
    with open_database(str(tmp_path / "t.gpkg")) as database:
        assert names_in(database, "sites") == ["y2023", "y2024"]


def test_a_shapefile_brings_its_sidecars(workspace):
    import numpy as np
    import pyogrio.raw
    import shapely

    shape = np.array([shapely.Point(1, 2).wkb], object)
    options = {"geometry_type": "Point", "crs": "EPSG:4326"}
    path = workspace.folder / "sites.shp"
    pyogrio.raw.write(path, shape, [np.array(["a"], object)], ["name"], **options)
    assert workspace.invoke("load", "sites.shp").returncode == 0
    with open_database(str(workspace.folder / "strandline.gpkg")) as database:
        assert names_in(database, "sites") == ["a"]


def test_options_and_flags_reach_the_layer(workspace, postgis_url):
    workspace.write(database=postgis_url)
    (workspace.folder / "t.csv").write_text("name,e,n,code\na,500000,0,7\nb,500000,0,8\n")
    done = workspace.cli(
        *("load", "t.csv", "--table", "utm", "--x", "e", "--type", "code=text", "--index", "name"),
        *("--", "-oo", "Y_POSSIBLE_NAMES=n", "-s_srs", "EPSG:32633", "-where", "name = 'a'"),
    )
    assert done.returncode == 0, done.stderr
    with open_database(postgis_url) as database:
        [row] = database.query("SELECT code, ST_X(geom), ST_Y(geom) FROM utm")
        assert row == ("7", pytest.approx(15), pytest.approx(0))
        assert ("name",) in [index.columns for index in database.indexes("utm")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.csv"], "absent.csv does not exist"),
        (["a.csv", "notes.pdf"], "notes.pdf"),
        (["a.csv", "--mode", "apend"], "Did you mean 'append'?"),
        (["a.csv", "--", "-explodecollections"], "'-explodecollections' is not supported"),
        (["a.csv", "--table", "x", "--", "-nln", "y"], "table"),
        (["a.csv", "config.json"], "config.json is a VEDA config"),
        (["config.json"], "config.json: colection: unknown key 'colection'. Did you mean"),
        (["broken.json"], "broken.json is not valid JSON"),
        (["a.csv", "--database", "mysql://u:secret@h/d"], "postgresql://"),
    ],
)
def test_bad_usage_writes_nothing(workspace, arguments, said):
    write_points(workspace.folder / "a.csv", "a")
    (workspace.folder / "notes.pdf").write_text("")
    (workspace.folder / "config.json").write_text('{"bucket": "b", "colection": "x"}')
    (workspace.folder / "broken.json").write_text('{"bucket": "b",}')
    refused = workspace.invoke("load", *arguments)
    assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
    assert "secret" not in refused.stderr
    assert not (workspace.folder / "strandline.gpkg").exists()


def test_geojson_is_not_taken_for_a_config(workspace):
    feature = {"type": "Feature", "geometry": POINT, "properties": {"name": "a"}}
    content = {"type": "FeatureCollection", "bucket": "b", "features": [feature]}
    (workspace.folder / "sites.json").write_text(json.dumps(content))
    assert workspace.invoke("load", "sites.json", "--dry-run").returncode == 0
    assert not (workspace.folder / "strandline.gpkg").exists()
    assert workspace.invoke("load", "sites.json").returncode == 0
    with open_database(str(workspace.folder / "strandline.gpkg")) as database:
        assert names_in(database, "sites") == ["a"]


def test_the_example_runs(workspace):
    strandline.init("layers", workspace.file)
    write_points(workspace.folder / "sites" / "a.csv", "a")
    assert workspace.run().ok
    with open_database(str(workspace.folder / "strandline.gpkg")) as database:
        assert names_in(database, "sites") == ["a"]


@pytest.fixture
def veda(s3, database_address):
    def run(**config):
        content = {"bucket": s3.bucket, "prefix": "csv/", "filename_regex": ".*"} | config
        return strandline.run(strandline.veda_project(content, database=database_address))

    return run


def test_a_veda_config_runs_unchanged(workspace, s3, database_address, database):
    for key in ("csv/NOAA/CO2-metadata.2023.csv", "csv/NOAA/CO2-metadata.2024.csv"):
        s3.put(key, csv_of(f"y{key[-8:-4]}"))
    s3.put("csv/NOAA/readings.csv", csv_of("unasked"))
    config = {
        "bucket": s3.bucket,
        "prefix": "csv/NOAA/",
        "filename_regex": ".*metadata.*csv",
        "collection": "",
        "id_template": "noaa_{}",
        "vector": True,
        "discovery": "s3",
        "datetime_range": None,
        "id_regex": "(.*)",
        "extra_flags": ["-overwrite", "-oo", "X_POSSIBLE_NAMES=longitude"],
        "source_projection": "EPSG:4326",
        "target_projection": "EPSG:4326",
    }
    (workspace.folder / "noaa.json").write_text(json.dumps(config))
    done = workspace.cli("load", "noaa.json", "--database", database_address, env=s3.env)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("no CloudFront distribution") == 1
    assert sorted(database.stamps()) == ["noaa_co2_metadata.2023", "noaa_co2_metadata.2024"]
    assert names_in(database, "noaa_co2_metadata.2024") == ["y2024"]


@pytest.mark.parametrize(
    ("prefix", "regex", "expected"),
    [
        ("csv/", "csv/a", ["a1", "a2"]),
        ("csv/", ".*a1", ["a1", "deep"]),
        ("csv/a", ".*", ["a1", "a2"]),
        ("csv", ".*b", ["b", "sibling"]),
        ("", r"(?i)CSV/[ab]\d?\.csv$", ["a1", "a2", "b"]),
        ("csv/", "a1", []),
    ],
)
def test_prefix_and_regex_apply_to_the_whole_key(s3, prefix, regex, expected):
    keys = {"csv/a1": "a1", "csv/a2": "a2", "csv/b": "b", "csv/x/a1": "deep", "csv2/b": "sibling"}
    for key in keys:
        s3.put(f"{key}.csv", "")
    config = {"bucket": s3.bucket, "prefix": prefix, "filename_regex": regex}
    [layer] = strandline.veda_project(config).products.values()
    found = [asset.href.removeprefix(f"{s3.url}/")[:-4] for _, asset in layer.source.entries()]
    assert sorted(keys[key] for key in found) == expected


@pytest.mark.parametrize("flags", [None, ["-append"]])
def test_a_collection_holds_every_file_once(veda, s3, database, flags):
    s3.put("csv/a.csv", csv_of("a"))
    s3.put("csv/b.csv", csv_of("b"))
    for _ in range(2):
        assert veda(collection="All-Sites", extra_flags=flags).ok
    s3.put("csv/b.csv", csv_of("b2"))
    assert veda(collection="All-Sites", extra_flags=flags).ok
    assert names_in(database, "all_sites") == ["a", "b2"]


@pytest.mark.parametrize("collection", ["sites", ""])
def test_overwriting_replaces_only_the_tables_of_listed_files(veda, s3, database, collection):
    for name in "ab":
        s3.put(f"csv/{name}.csv", csv_of(name))
    assert veda(collection=collection).ok
    s3.client.delete_object(Bucket=s3.bucket, Key="csv/a.csv")
    assert veda(collection=collection).ok
    assert names_in(database, collection or "a") == (["b"] if collection else ["a"])


def test_appending_configs_can_share_a_table(veda, s3, database):
    for folder in ("2023", "2024"):
        s3.put(f"{folder}/sites.csv", csv_of(f"y{folder}"))
        assert veda(prefix=f"{folder}/", collection="sites", extra_flags=["-append"]).ok
    assert names_in(database, "sites") == ["y2023", "y2024"]


def test_two_files_for_one_table_are_refused(veda, s3, database):
    s3.put("csv/a-b.csv", csv_of("a"))
    s3.put("csv/A_b.csv", csv_of("b"))
    assert not veda().ok
    assert not database.exists("a_b")


def test_longitude_and_latitude_are_the_default_columns(veda, s3, database):
    s3.put("csv/a.csv", "name,x,y,longitude,latitude\na,500000,6000000,10,50\n")
    s3.put("csv/b.csv", "name,wkt\nb,POINT (1 2)\n")
    assert veda(collection="sites", source_projection="EPSG:4326").ok
    assert names_in(database, "sites") == ["a", "b"]


def test_a_bare_layer_name_and_an_assigned_crs(veda, s3, database):
    s3.put("csv/perimeter.csv", "name,e,n\na,500000,0\n")
    flags = ["perimeter", "-nln", "fire", "-lco", "OVERWRITE=YES", "-a_srs", "EPSG:32633"]
    report = veda(extra_flags=flags, x_possible="e", y_possible="n")
    assert report.ok, report.failures
    assert database.describe("fire").geometry.srid == 4326


def test_a_config_overwrites_what_ogr2ogr_made_by_default(s3, postgis_url, tmp_path):
    old = write_points(tmp_path / "sites.csv", "old")
    columns = ["-oo", "X_POSSIBLE_NAMES=longitude", "-oo", "Y_POSSIBLE_NAMES=latitude"]
    command = ["ogr2ogr", "-f", "PostgreSQL", f"PG:{postgis_url}", old, "-a_srs", "EPSG:4326"]
    subprocess.run([*command, *columns], check=True)
    s3.put("sites.csv", csv_of("new"))
    with open_database(postgis_url) as database:
        assert not strandline.load(old, database=postgis_url).ok
        assert names_in(database, "sites") == ["old"]
        assert strandline.load({"bucket": s3.bucket}, database=postgis_url).ok
        assert names_in(database, "sites") == ["new"]


def test_the_options_that_messages_name_exist(workspace):
    write_points(workspace.folder / "a.csv", "a")
    done = workspace.invoke("load", "a.csv", "--not-loaded", "--", "-nln", "public.sites")
    assert done.returncode == 0, done.stderr
    with open_database(str(workspace.folder / "strandline.gpkg")) as database:
        assert names_in(database, "sites") == ["a"]
    assert "name=text" in workspace.invoke("load", "a.csv", "--type", "name").stderr


def test_skipped_rows_can_be_listed_until_their_file_is_mended(workspace, database_address):
    def listed(lat):
        file = workspace.folder / "a.csv"
        file.write_text("id,lon,lat\n01,1,2\n" + "".join(f"0{n},1,{lat}\n" for n in range(2, 9)))
        assert strandline.load(file, database=database_address, bad_rows="skip").ok
        with open_database(database_address) as database:
            return list(bad_rows(database))

    for lat in ("95", "north"):
        assert [(row.file, row.place, row.values) for row in listed(lat)] == [
            ("a.csv", f"line {n + 1}", {"id": f"0{n}", "lon": "1", "lat": lat}) for n in range(2, 9)
        ]
    assert "line 9" in workspace.cli("rejected", "a", "--database", database_address).stdout
    assert listed("3") == []
    with open_database(database_address) as database:
        assert database.value(f"SELECT count(*) FROM {database.internal('rejects')}") == 0


@pytest.mark.parametrize("together", [True, False])
def test_a_text_column_takes_each_files_own_text(tmp_path, database_address, database, together):
    values = {"a.csv": ["x"], "b.csv": ["1.50", "NA"], "c.csv": ["TRUE"], "d.csv": ["2024/01/02"]}
    for name, cells in values.items():
        (tmp_path / name).write_text("v,lon,lat\n" + "".join(f"{cell},1,2\n" for cell in cells))
    files = [tmp_path / name for name in values]
    for each in [files] if together else files:
        assert strandline.load(each, database=database_address, table="t").ok
    stored = [row[0] for row in database.query("SELECT v FROM t ORDER BY ogc_fid")]
    assert stored == ["x", "1.50", "NA", "TRUE", "2024/01/02"]


def test_earlier_rows_get_their_own_text_when_a_column_widens(tmp_path, database_address, database):
    def load(name, text, **options):
        (tmp_path / name).write_text(text)
        report = strandline.load(tmp_path / name, database=database_address, table="t", **options)
        assert report.ok, report.failures
        return " ".join(report.outcomes[0].notes)

    load("a.csv", "v,b,lon,lat\n1.50,TRUE,1,2\nNA,,1,2\n3.0,false,1,2\n")
    load("b.csv", "v;lon;lat\n0;1;2\n+7;1;2\n", where="v > 0")
    load("gone.csv", "v,lon,lat\n2.5,1,2\n")
    (tmp_path / "gone.csv").unlink()
    with database.transaction():
        database.execute("UPDATE t SET v = 4.5 WHERE v = 3")
    assert "gone.csv cannot be read again" in load("c.csv", "v,b,lon,lat\n007,maybe,1,2\n")
    assert database.query("SELECT v, b FROM t ORDER BY ogc_fid") == [
        ("1.50", "TRUE"), ("NA", None), ("4.5", "false"), ("+7", None), ("2.5", None),
        ("007", "maybe"),
    ]  # fmt: skip


@pytest.mark.parametrize("others", [[], ["a.csv"]])
def test_a_folder_of_no_known_format_fails_by_name(workspace, others):
    write_points(workspace.folder / "a.csv", "a")
    (workspace.folder / "x.mdb").mkdir()
    (workspace.folder / "x.mdb" / "a00000001.gdbtable").write_text("x")
    refused = workspace.invoke("load", "x.mdb", *others)
    assert refused.returncode == 1
    assert "x.mdb holds no file of a vector format" in refused.stderr
    workspace.write(products={"l": {"type": "layer", "source": {"type": "files", "path": "x.mdb"}}})
    assert not workspace.run().ok


@pytest.mark.parametrize(
    ("naming", "said"),
    [({"table": "public.wells"}, "default schema"), ({"table_template": "{}"}, "the schema gis")],
)
def test_a_schema_is_not_taken_for_part_of_a_name(tmp_path, postgis_url, naming, said):
    with open_database(postgis_url) as database:
        database.execute("CREATE SCHEMA gis")
    file = write_points(tmp_path / "gis.a.csv", "a")
    assert said in strandline.load(file, database=postgis_url, **naming).plan.errors[0].message
    with open_database(postgis_url) as database:
        assert database.stamps() == {}
