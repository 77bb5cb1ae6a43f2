"""VEDA's current configs: fire layers under EIS/, and `table_config`."""

import json

import pytest

import strandline
from strandline.store.database import open_database
from tests.support.fires import FIRE_CONFIG, PLACE, put_fires
from tests.support.points import csv_of

PERIMETERS = "eis_fire_lf_perimeter_nrt"


@pytest.fixture
def postgis(postgis_url):
    with open_database(postgis_url) as database:
        yield database


def load_fires(s3, address, **options):
    return strandline.load(FIRE_CONFIG | {"bucket": s3.bucket}, database=address, **options)


def keys_by_region(database, table=PERIMETERS):
    found = {}
    for key, region in database.query(f"SELECT primarykey, region FROM {table} ORDER BY 1"):
        found[region] = found.get(region, "") + key
    return found


def test_each_fire_layer_has_a_table_and_a_file_replaces_its_region(
    workspace, s3, database_address, database
):
    put_fires(s3, "perimeter", "conus", "abcdef")
    put_fires(s3, "perimeter", "borealna", "xy")
    put_fires(s3, "fireline", "conus", "a")
    ignored = {"extra_flags": ["-overwrite", "-nln", "other"], "target_projection": "EPSG:3857"}
    config = workspace.folder / "fires.json"
    config.write_text(json.dumps(FIRE_CONFIG | ignored | {"bucket": s3.bucket}))
    done = workspace.cli("load", config, "--database", database_address)
    assert done.returncode == 0, done.stdout + done.stderr
    assert keys_by_region(database) == {"conus": "abcdef", "borealna": "xy"}
    assert keys_by_region(database, "eis_fire_lf_fireline_nrt") == {"conus": "a"}
    geometry = database.describe(PERIMETERS).geometry
    assert (geometry.column, geometry.srid) == ("geometry", 4326)
    indexed = {index.columns for index in database.indexes(PERIMETERS)}
    assert {("t",), ("primarykey",), ("region",)} <= indexed

    id_of_x = f"SELECT ogc_fid FROM {PERIMETERS} WHERE primarykey = 'x'"
    before = database.query(id_of_x)
    put_fires(s3, "perimeter", "conus", "ghijjx")
    assert load_fires(s3, database_address).ok
    assert database.query(id_of_x) == before
    assert keys_by_region(database) == {"conus": "ghijx", "borealna": "y"}
    assert not load_fires(s3, database_address).results


def test_a_later_file_of_a_region_displaces_the_earlier_for_good(s3, database_address, database):
    region = "o'hare'); DROP TABLE x; --:region %s"
    for folder, keys in [("old/", "ab"), ("new/", "bc"), ("new/", "d")]:
        put_fires(s3, "perimeter", "conus", keys, named=region, folder=folder)
        assert load_fires(s3, database_address).ok
        assert keys_by_region(database) == {region: keys}
    assert not load_fires(s3, database_address).results


@pytest.mark.parametrize(
    ("keys", "named", "reason"),
    [
        ("abcdefgh", ["borealna"] + ["conus"] * 7, "only 1 row for the region borealna"),
        ("abcdefgh", "borealna", "no rows for the region conus"),
        ("aaaaaaaa", "conus", "only 1 row for the region conus"),
    ],
)
def test_a_file_of_the_usual_length_cannot_empty_a_region(
    s3, database_address, database, keys, named, reason
):
    rows = {"conus": "abcdefgh", "borealna": "stuvwxyz"}
    for region in rows:
        put_fires(s3, "perimeter", region, rows[region])
    assert load_fires(s3, database_address).ok
    put_fires(s3, "perimeter", "conus", keys, named=named)
    [failure] = load_fires(s3, database_address).failures
    assert reason in failure.message
    assert keys_by_region(database) == rows
    assert load_fires(s3, database_address, allow_shrink=True).ok


def test_two_files_of_a_region_in_one_load_are_guarded_and_told(s3, database_address, database):
    for folder, keys in [("a/", "abcdefgh"), ("b/", "bcdefghi"), ("c/", "z")]:
        put_fires(s3, "perimeter", "conus", keys, folder=folder)
    report = load_fires(s3, database_address)
    assert "only 1 row for the region conus" in report.failures[0].message
    assert keys_by_region(database) == {"conus": "bcdefghi"}
    assert "a/lf_perimeter_nrt_conus.gpkg gave way" in repr(report.results)


def test_a_table_that_veda_filled_is_carried_on_and_guarded(s3, postgis_url, postgis):
    with postgis.transaction():
        postgis.execute(
            f"CREATE TABLE {PERIMETERS} (primarykey varchar UNIQUE, region varchar, t timestamp, "
            "fireid integer, geometry geometry(Geometry, 4326))"
        )
        rows = {"conus": "abcdefghij", "russiaeast": "yz"}
        for region, key in ((name, each) for name in rows for each in rows[name]):
            sql = f"INSERT INTO {PERIMETERS} (primarykey, region) VALUES (:key, :region)"
            postgis.execute(sql, key=key, region=region)
    put_fires(s3, "perimeter", "conus", "a")
    [failure] = load_fires(s3, postgis_url).failures
    assert "gives only 1 row for the region conus" in failure.message
    assert keys_by_region(postgis) == rows

    put_fires(s3, "perimeter", "conus", "aabklmny")
    report = load_fires(s3, postgis_url)
    assert report.ok, report.failures
    assert keys_by_region(postgis) == {"conus": "abklmny", "russiaeast": "z"}
    assert postgis.value(f"SELECT max(t) FROM {PERIMETERS}").isoformat() == "2024-08-01T12:00:00"


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("crs", ["EPSG:3571", None, "+proj=laea +lat_0=45 +lon_0=-100 +R=6370997"])
def test_fires_land_where_veda_puts_them(s3, postgis_url, postgis, crs):
    put_fires(s3, "perimeter", "conus", "a", crs=crs)
    report = load_fires(s3, postgis_url)
    assert report.ok, report.failures
    srid = int(crs[5:]) if crs and crs.startswith("EPSG:") else 2163
    theirs = f"ST_Transform(ST_SetSRID(ST_Point{PLACE}, {srid}), 4326)"
    assert postgis.value(f"SELECT ST_DistanceSphere(geometry, {theirs}) FROM {PERIMETERS}") < 1


def masts(s3, **table_config):
    s3.put("csv/masts.csv", csv_of("a", "b"))
    config = {"bucket": s3.bucket, "prefix": "csv/", "collection": "masts"}
    return config | {"table_config": table_config}


def test_table_config_indexes_and_analyses_in_postgis(s3, postgis_url, postgis):
    assert strandline.load(masts(s3), database=postgis_url).ok
    indexes = [
        {"columns": ["name", "longitude"]},
        {"columns": ["latitude"], "method": "BRIN", "name": "by_lat", "concurrently": False},
        {"columns": ["wkb_geometry"], "method": "gist"},
    ]
    config = masts(s3, indexes=indexes, schema="public")
    report = strandline.load(config, database=postgis_url)
    assert report.ok, report.failures
    made = dict(postgis.query("SELECT indexname, indexdef FROM pg_indexes WHERE tablename='masts'"))
    assert made["idx_masts_name_longitude"].endswith("btree (name, longitude)")
    assert made["by_lat"].endswith("brin (latitude)")
    assert sum("gist" in each for each in made.values()) == 1
    assert postgis.value("SELECT count(*) FROM pg_stats WHERE tablename = 'masts'")
    assert not strandline.load(config, database=postgis_url).results


def test_a_schema_comes_from_table_config_or_from_a_flag(s3, tmp_path, postgis_url, postgis):
    config = masts(s3, indexes=[{"columns": ["name"]}], schema="Fires")
    assert strandline.load(config, database=postgis_url).ok
    assert not strandline.load(config, database=postgis_url).results
    assert postgis.value("SELECT to_regclass('fires.idx_masts_name') NOTNULL")
    (path := tmp_path / "wells.csv").write_text("name,lon,lat\na,1,2\n")
    assert strandline.load(path, database=postgis_url, flags=["-lco", "SCHEMA=gis"]).ok
    assert postgis.value("SELECT name FROM gis.wells") == "a"
    assert not any(map(postgis.exists, ("masts", "wells")))


def test_an_index_on_no_column_loads_nothing(s3, database_address, database):
    def load(*columns):
        indexes = [{"columns": [column], "method": "brin"} for column in columns]
        return strandline.load(masts(s3, indexes=indexes), database=database_address)

    assert "no column 'nmae' to index" in load("nmae").failures[0].message
    assert not database.exists("masts")
    assert load("name", "geom").ok
    assert not load("name", "geom").results


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"dag": "veda_discover"}, "only the configs of veda_ingest_vector"),
        ({"table_config": {"schema": "a"}, "extra_flags": ["-lco", "SCHEMA=b"]}, "Keep one"),
        ({"table_config": {"schema": "a"}, "collection": "b.masts"}, "only one schema"),
        ({"table_config": {"indexes": [{"columns": ['a"); --']}]}}, "columns"),
        ({"table_config": {"indexes": [{"columns": ["a"], "method": "btree (a);"}]}}, "method"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_listing(s3, tmp_path, keys, reason):
    with pytest.raises(strandline.ProjectError, match=reason):
        strandline.load({"bucket": s3.bucket} | keys, database=tmp_path / "a.gpkg")
    assert not s3.requests
