"""Layers from OGC API Features, WFS and a file's URL."""

import pyogrio.raw
import pyproj
import pytest
import shapely

import strandline
from tests.standins.server import LOGIN_PAGE, Reply, StandIn, md5
from tests.support.layers import feature
from tests.support.services import query
from tests.web.serving import serving

REPORT = (
    "<ows:ExceptionReport><ows:Exception><ows:ExceptionText>{}</ows:ExceptionText>"
    "</ows:Exception></ows:ExceptionReport>"
)


class Service(StandIn):
    """Both protocols over one list of features, with pages capped at three."""

    def __init__(self):
        super().__init__()
        self.features = [feature(name=name) | {"id": f"t.{name}"} for name in "abcdefg"]
        self.counts = True

    def answer(self, call):
        asked, total = call.params, len(self.features)
        if "request" in asked and asked["typeNames"] != "ns:towers":
            return Reply(400, REPORT.format("Feature type unknown"))
        if asked.get("resultType") == "hits":
            matched = total if self.counts else "unknown"
            return Reply(200, f'<wfs:FeatureCollection numberMatched="{matched}"/>')
        start = int(asked.get("startIndex", asked.get("cursor", 0)))
        page = {"type": "FeatureCollection", "features": self.features[start : start + 3]}
        if "request" not in asked:
            page["links"] = [{"rel": "next", "href": f"?cursor={start + 3}"}] * (start + 3 < total)
            page |= {"numberMatched": total} if self.counts else {}
        return Reply(200, page)

    def source(self, kind):
        if kind == "features":
            return {"type": kind, "url": f"{self.url}/collections/towers"}
        return {
            "type": kind,
            "url": f"{self.url}/wfs?REQUEST=GetCapabilities",
            "layer": "ns:towers",
        }


def declare(workspace, source, **settings):
    layer = {"type": "layer", "source": "web", **settings}
    workspace.write(sources={"web": source}, products={"towers": layer})


def names(workspace):
    return "".join(name for (name,) in query(workspace, "SELECT name FROM towers ORDER BY 1"))


def problems(workspace):
    report = workspace.run()
    return " ".join(each.message for each in (*report.plan.errors, *report.failures))


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("kind", ["features", "wfs"])
def test_capped_pages_are_all_read_once(workspace, serve, kind, counts):
    service = serve(Service())
    service.counts = counts
    declare(workspace, service.source(kind), key="name")
    assert (problems(workspace), names(workspace)) == ("", "abcdefg")
    assert len(service.calls("(cursor|startIndex)=3")) == 1
    assert workspace.steps() == []
    service.features[1:3] = [feature("POINT (3 4)", name="b") | {"id": "t.b"}]
    assert workspace.run().outcomes[0].message.startswith("0 rows added, 1 changed and 1 removed")
    assert strandline.probe(strandline.load_project(workspace.file), "web").ok


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda service: Reply(200, {"features": []}), "gave 3 of its 7 features"),
        (lambda service: Reply(200, {"features": service.features[:3]}), "repeats features"),
        (lambda service: LOGIN_PAGE, "a web page"),
        (
            lambda service: Reply(200, {"features": [], "crs": {"name": "EPSG:3857"}}),
            "not in WGS84",
        ),
    ],
)
@pytest.mark.parametrize("kind", ["features", "wfs"])
def test_a_broken_listing_changes_nothing(workspace, serve, kind, fault, said):
    service = serve(Service())
    declare(workspace, service.source(kind))
    assert not problems(workspace)
    service.features[0]["properties"]["name"] = "z"
    service.fail("(cursor|startIndex)=3", fault(service), times=99)
    assert said in problems(workspace)
    assert names(workspace) == "abcdefg"


def test_a_wfs_says_why_it_refuses(workspace, serve):
    service = serve(Service())
    declare(workspace, service.source("wfs") | {"layer": "ns:masts"})
    assert "refuses the request (Feature type unknown)" in problems(workspace)
    declare(workspace, service.source("wfs"))
    service.fail("outputFormat", Reply(200, "<wfs:FeatureCollection/>"))
    assert "answers in GML" in problems(workspace)


class Lakes(Service):
    """A WFS that names EPSG:4326 whichever axis it puts first."""

    def __init__(self, shape, is_latitude_first):
        super().__init__()
        self.shape, self.is_latitude_first = shape, is_latitude_first

    def answer(self, call):
        def placed(x, y):
            if (crs := call.params.get("srsName")) == "EPSG:3857":
                return pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(x, y)
            return (y, x) if self.is_latitude_first else (x, y)

        shape = shapely.transform(self.shape, placed, interleaved=False)
        self.features = [feature(None, name="a"), *(feature(shape.wkt, name=n) for n in "bcde")]
        if call.params.get("resultType"):
            return super().answer(call)
        crs = {"type": "name", "properties": {"name": call.params["srsName"]}}
        start = int(call.params.get("startIndex", 0))
        return Reply(200, {"crs": crs, "features": self.features[start : start + 3]})


def has_only(workspace, shape):
    stored = shapely.from_wkb(pyogrio.raw.read(workspace.folder / "strandline.gpkg", "towers")[2])
    return len(stored) == 5 and shapely.equals(stored[1:], shape).all()


@pytest.mark.parametrize("is_latitude_first", [False, True])
@pytest.mark.parametrize(
    "wkt",
    [
        "POINT (5 52)",
        "POLYGON ((-106 35, -105 35, -105 36, -106 35))",
        "GEOMETRYCOLLECTION (POINT (5 52), LINESTRING (6 50, 7 51))",
    ],
)
def test_a_wfs_is_asked_which_axis_comes_first(workspace, serve, wkt, is_latitude_first):
    service = serve(Lakes(shapely.from_wkt(wkt), is_latitude_first))
    declare(workspace, service.source("wfs"))
    assert not problems(workspace) and has_only(workspace, service.shape)
    assert len(service.calls("srsName=EPSG.{1,3}3857")) <= 1


@pytest.mark.parametrize(
    "reply", [Reply(400, REPORT.format("Invalid SRS")), Reply(200, {"features": [feature()]})]
)
def test_an_axis_order_that_cannot_be_learned_must_be_declared(workspace, serve, reply):
    service = serve(Lakes(shapely.Point(5, 52), is_latitude_first=True))
    service.fail("srsName=EPSG.{1,3}3857", reply, times=9)
    declare(workspace, service.source("wfs"))
    assert "'axis_order'" in problems(workspace)
    declare(workspace, service.source("wfs") | {"axis_order": "lat_lon"})
    assert not problems(workspace) and has_only(workspace, service.shape)


@pytest.mark.parametrize(
    ("crs", "is_read"),
    [
        ("OGC/1.3/CRS84", True),
        ("OGC/0/CRS84h", True),
        ("EPSG/0/4326", False),
        ("EPSG/0/4258", False),
    ],
)
def test_a_collection_states_its_crs_in_a_header(workspace, serve, crs, is_read):
    service = serve(Service())
    headers = {"Content-Crs": f"<http://www.opengis.net/def/crs/{crs}>"}
    service.fail("", Reply(200, {"features": service.features}, headers), times=9)
    declare(workspace, service.source("features"))
    said = problems(workspace)
    assert not said if is_read else crs in said


def test_a_collection_of_real_tipg_is_copied(workspace, postgres, tmp_path, serve):
    rows = "".join(f"00{n},{n}.25,2024-03-0{n},{n}.5,60\n" for n in range(1, 8))
    (tmp_path / "masts.csv").write_text(f"name,height,seen,lon,lat\n{rows}")
    with postgres.database() as url:
        assert strandline.load(tmp_path / "masts.csv", database=url).ok
        with serving(tmp_path, "--database", url, "--all-tables") as api:
            source = {
                "type": "features",
                "url": str(api.base_url.join("/collections/public.masts")),
            }
            declare(workspace, source | {"page_size": 2, "params": {"bbox": "0,0,6,70"}})
            assert (problems(workspace), workspace.steps()) == ("", [])
    assert query(
        workspace,
        "SELECT name, height, seen, minx FROM towers JOIN rtree_towers_geom AS r ON r.id = ogc_fid",
    ) == [(f"00{n}", n + 0.25, f"2024-03-0{n}", n + 0.5) for n in range(1, 6)]


class Download(StandIn):
    content, validator = b"name,lon,lat\na,1,2\n", "ETag"

    def answer(self, call):
        mark, headers = f'"{md5(self.content)}"', {"Content-Type": "text/csv"}
        if mark in (call.headers.get("if-none-match"), call.headers.get("if-modified-since")):
            return Reply(304, headers={self.validator: mark})
        return Reply(
            200, self.content, headers | ({self.validator: mark} if self.validator else {})
        )


@pytest.mark.parametrize(
    ("validator", "name"), [("ETag", "a.csv"), ("Last-Modified", "export"), (None, "a.csv")]
)
def test_a_url_is_asked_whether_it_has_changed(workspace, serve, validator, name):
    server = serve(Download())
    server.validator = validator
    declare(workspace, {"type": "urls", "urls": f"{server.url}/{name}?key=one"})
    assert (problems(workspace), names(workspace)) == ("", "a")
    server.log.clear()
    declare(workspace, {"type": "urls", "urls": f"{server.url}/{name}?key=two"})
    assert workspace.steps() == []
    assert [call.status for call in server.log] == [304 if validator else 200]
    server.content += b"b,3,4\n"
    assert (problems(workspace), names(workspace)) == ("", "ab")
    server.fail("", Reply(404), times=9)
    assert "404" in problems(workspace)
    assert names(workspace) == "ab"


class Archive(StandIn):
    """A file for each year, with a bare 304 for any date that is not before the file's."""

    def answer(self, call):
        year = call.params["year"]
        if call.headers.get("if-modified-since", "")[12:16] >= year:
            return Reply(304)
        modified = {"Last-Modified": f"Mon, 01 Jan {year} 00:00:00 GMT"}
        return Reply(200, f"name,lon,lat\ny{year},1,2\n".encode(), modified)


def test_an_older_file_of_the_same_name_is_loaded(workspace, serve):
    server = serve(Archive())
    for year in (2024, 2018):
        declare(workspace, {"type": "urls", "urls": f"{server.url}/a.csv?year={year}"})
        assert (problems(workspace), names(workspace)) == ("", f"y{year}")
    assert workspace.steps() == []
