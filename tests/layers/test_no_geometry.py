"""Layers with no geometry, and `sql` products over layers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import strandline
from strandline.formats.vector.assembly import read_features
from strandline.formats.vector.features import ReadSettings
from tests.support.layers import feature
from tests.support.stored import project_of, status

OWNERS = "name,owner\na,Ann\nb,Bo\n"
SQUARE = "POLYGON ((10 50, 11 50, 11 51, 10 51, 10 50))"


def test_a_plain_table_is_loaded_upserted_and_exported(towers):
    towers.declare(key="name", export=["csv", "geojson", "geopackage", "geoparquet"])
    towers.write("a.csv", OWNERS)
    assert "a table with no geometry" in towers.run()
    pq.write_table(
        pa.table({"name": ["b", "c"], "owner": ["Bea", "Cy"]}), towers.folder / "b.parquet"
    )
    towers.run()
    (towers.folder / "b.parquet").rename(towers.folder / "c.parquet")
    towers.run()
    assert towers.rows("name, owner") == [("a", "Ann"), ("b", "Bea"), ("c", "Cy")]
    project = project_of(towers.workspace)
    assert strandline.read_table(project, "towers").column_names == ["ogc_fid", "name", "owner"]
    assert strandline.verify(project).findings == []


def test_a_renamed_plain_file_that_has_grown_is_not_loaded_twice(towers):
    towers.declare(mode="append")
    old = towers.write("a.csv", OWNERS)
    towers.run()
    old.unlink()
    towers.write("b.csv", OWNERS + "c,Cy\n")
    towers.run()
    assert towers.names() == "abc"


def test_missed_coordinates_still_fail_unless_there_are_meant_to_be_none(towers):
    towers.write("a.csv", "name,utm_e,utm_n\na,1,2\n")
    assert "Set 'x' and 'y'" in towers.failures()[0]
    towers.csv("a.csv", "a")
    towers.run()
    towers.write("a.csv", OWNERS)
    assert "towers has a geometry" in towers.failures()[0]
    towers.geojson("b.geojson", feature(name="c"))
    towers.declare(geometry_type="none")
    towers.run()
    assert (towers.names(), towers.database.describe("towers").geometry) == ("abc", None)


@pytest.mark.parametrize(
    "text",
    [
        "name,Longtitude,Lattitude\na,10,50",
        "name,lnog,ltt\na,10.5,50.5",
        "Name;Breite;Höhe;Länge\na;50,1234;7;10,4321",
        "name,Rechtswert,Hochwert\na,512300,5923400\nb,498100,5901200",
        'name,shape\na,"LINESTRING (0 0, 1 1)"',
        'name,where\na,"(50.12, -10.43)"',
        "name,n,w\na,50°30'N,10°15'W",
    ],
)
def test_coordinates_under_unknown_names_are_not_taken_for_a_plain_table(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(f"{text}\n")
    with pytest.raises(strandline.StrandlineError, match="Set 'x' and 'y'"):
        read_features(path, path.name, ReadSettings(), tmp_path)


def test_ordinary_numbers_are_not_taken_for_coordinates(tmp_path):
    text = (
        "lot,yield,price,pop,jobs,heat\n1,3.5,12.25,12000,10500,20°C\n2,4,9.5,910000,400000,9°C\n"
    )
    (path := tmp_path / "a.csv").write_text(text)
    features = read_features(path, path.name, ReadSettings(), tmp_path)
    assert (features.is_spatial, features.count) == (False, 2)


@pytest.mark.parametrize("settings", [{}, {"geometry_type": "none"}])
def test_a_value_that_is_spelt_like_a_coordinate_is_not_the_header(tmp_path, settings):
    (path := tmp_path / "a.csv").write_text("owner,member\nAnn,n\nBo,y\nLong,n\n")
    features = read_features(path, path.name, ReadSettings(**settings), tmp_path)
    assert (list(features.columns), features.count) == (["owner", "member"], 3)


@pytest.mark.parametrize(
    ("query", "read"),
    [
        ("SELECT * FROM (SELECT b, c FROM a) s, b ORDER BY 1, c", "a b"),
        ("SELECT * FROM a JOIN b ON f(a.x, c) = b.x, public.c, unnest(a.y)", "a b c"),
        ("WITH a AS (SELECT * FROM a), c(n) AS (SELECT 1) SELECT * FROM a, c", "a"),
        ("WITH RECURSIVE c AS (SELECT 1 UNION SELECT n FROM c) SELECT * FROM c, `b`", "b"),
        ("SELECT extract(year FROM b), 'FROM c' FROM a WHERE x IS DISTINCT FROM c -- FROM b", "a"),
        ('SELECT * FROM ("town_roads" r JOIN a USING (x, b))', "a town"),
    ],
)
def test_the_tables_that_a_query_reads_are_found(workspace, query, read):
    layer = {"type": "layer", "source": {"type": "files", "path": "."}}
    products = {name: dict(layer) for name in "abc"} | {"q": {"type": "sql", "query": query}}
    workspace.write(products=products | {"town": layer | {"table_template": "town_{layer}"}})
    project = project_of(workspace)
    assert project.products["q"].products_read(project) == read.split()


def test_a_query_follows_the_layers_that_it_names_and_returns_any_geometry_or_none(towers):
    def made(query):
        layers = {
            name: {"type": "layer", "source": {"type": "files", "path": f"towers/{file}"}} | more
            for name, file, more in (
                ("fields", "f.geojson", {"crs": "EPSG:3857"}),
                ("owners", "o.csv", {}),
            )
        }
        products = {"made": {"type": "sql", "query": query, "export": "csv"}} | layers
        towers.workspace.write(database=towers.address, products=products)
        towers.run()
        return towers.database.describe("made").geometry

    towers.geojson("f.geojson", feature(SQUARE, name="a"))
    towers.write("o.csv", OWNERS)
    join = "SELECT f.*, owner FROM fields f, owners AS o WHERE o.name = f.name"
    assert ((shape := made(join)).type, shape.srid) == ("Polygon", 3857)
    [(stored,)] = towers.rows("ST_AsBinary(geom)", "made")
    assert shapely.from_wkb(stored).bounds[0] == pytest.approx(1_113_194.9)
    towers.write("o.csv", OWNERS.replace("Ann", "Anna"))
    towers.run()
    assert towers.rows("owner, ogc_fid_", "made") == [("Anna", 1)]
    assert status(towers.workspace)["made"]["state"] == "ok"
    assert made("SELECT count(*) AS n FROM owners") is None
    assert towers.rows("n", "made") == [(2,)]
    towers.geojson("f.geojson", feature(SQUARE, name="a", crops={"oats": 0.5}))
    made("SELECT crops FROM fields")
    assert towers.rows("CAST(crops AS text)", "made")[0][0].replace(" ", "") == '{"oats":0.5}'
    assert made("SELECT 'LINESTRING (0 0, 1 1)' AS geom").type == "LineString"
    with pytest.raises(strandline.ProjectError, match="required to read readings"):
        made("SELECT * FROM strandline_observations")
