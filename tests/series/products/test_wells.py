"""The crosswalk, pooling by well, and counts by polygon."""

import json
from datetime import date

import pytest
import shapely
from pytest import approx

from strandline.errors import ProjectError
from strandline.series.products import recency
from strandline.series.products.crosswalk import Tolerances, WellSite, crosswalk
from tests.support.water import LAB, Water, by_id, fields, reading

METRE = 1 / 110_941


def site(label, north=0, depth=None, name=None, elevation=None):
    return WellSite(*label.split(":"), name, -106, 35 + north * METRE, depth, elevation)


def stating(label, alternate=None, usgs=None):
    return site(label, 0, 100)._replace(usgs_site_id=usgs, alternate_site_id=alternate)


def wells(*sites, same=(), different=()):
    found = crosswalk(sites, Tolerances(150, 50, 20), same, different)
    groups = {" ".join(sites[at].id for at in members) for members in found.wells.values()}
    return sorted(groups), " | ".join(why for _, why in found.candidates[0])


@pytest.mark.parametrize(
    ("sites", "linked", "doubt"),
    [
        ([site("x:a", 0, 200), site("y:b", 149, 240)], ["a b"], ""),
        ([site("x:a", 0, 200), site("y:b", 151, 200)], [], ""),
        ([site("x:a", 0, 200), site("x:b", 0, 200)], [], ""),
        ([site("x:a"), site("y:b", 0, 200)], [], "no depths to compare"),
        ([site("x:a", 0, 200), site("y:b", 5, 400)], [], "depths of 200 and 400 ft"),
        ([site("x:a", 0, 9, None, 50), site("y:b", 5, 9, None, 90)], [], "elevations of 50"),
        ([site("x:a", name="RG-0012"), site("y:b", 20, name="rg 12")], ["a b"], ""),
        ([site("x:a", name="MW-1"), site("y:b", 9000, name="MW-1")], [], ""),
        ([WellSite("x", "MW-1"), site("y:mw1")], [], "no location to compare"),
        ([site("x:1", name="Well"), site("y:1", 20, name="Well")], [], "no depths"),
        (
            [site("x:USGS-350102106030401"), site("y:b", 900, name="350102 1060304 01")],
            ["USGS-350102106030401 b"],
            "",
        ),
        ([site("x:a", 0, 20, "MW-1"), site("y:b", 90, 60, "MW-2")], [], "the names 'mw 1' and"),
        ([site("x:a", 0, 20, "P3 deep"), site("y:b", 1, 60, "P3 shallow")], [], "the names"),
        ([site("x:a", 0, 20, "RG-1"), site("y:b", 1, 20, "BC-2")], ["a b"], ""),
        ([site("x:350102106030401", 0, 9), site("y:350102106030402", 0, 9)], [], "USGS numbers"),
        ([site("x:a", 0, 20, "Well 7"), site("y:b", 1, 20, "Well 1204")], ["a b"], ""),
        (
            [stating("x:a", usgs="350102106030401"), site("y:USGS-350102106030401", 900)],
            ["a USGS-350102106030401"],
            "",
        ),
        ([stating("x:a", "old, RG-0012"), site("y:RG-12", 900)], ["a RG-12"], ""),
        ([stating("x:a", "RG-12"), site("y:RG-12", 9000)], [], ""),
        ([stating("x:a", "RG-12"), site("y:RG-12", 900, 500)], [], "depths of 100 and 500"),
        (
            [
                stating("x:a", "RG-12"),
                site("y:RG-12", 900),
                site("y:RG-12#2", 800)._replace(shared_id="RG-12"),
            ],
            [],
            "another site fits",
        ),
        # A nest is told apart by depth, and a well field is not told apart at all.
        ([site("x:a", 0, 99), site("x:b", 0, 400), site("y:c", 3, 395)], ["b c"], "depths of 99"),
        ([site("x:a", 0, 99), site("y:b", 9, 99), site("y:c", 30, 99)], [], "another site fits"),
        ([site("x:a", 0, 99), site("y:b", 140, 99), site("z:c", 260, 99)], ["b c"], "too far"),
        ([site("x:a", 0, 99), site("y:b", 9, 99), site("z:c", 20, 99)], ["a b c"], ""),
        (
            [site("x:a", 0, 99, "P-1"), site("y:b", 50, 99, "P-1"), site("y:c", 1, 99)],
            ["a b"],
            "y has another site",
        ),
    ],
)
def test_evidence(sites, linked, doubt):
    found, why = wells(*sites)
    assert found == linked and doubt in why and bool(doubt) == bool(why)


def test_overrides_outrank_evidence():
    sites = site("x:a", 0, 99), site("y:b", 9, 99), site("z:c", 20, 99), site("x:d", 5000, 700)
    assert wells(*sites, different=[(0, 2)])[0] == ["a b"]
    assert wells(*sites[::3], same=[(0, 1)])[0] == ["a d"]


def agencies(water):
    depths = {"A": {"well_depth": 200}, "new": {"longitude": -105, "latitude": 35.5}}
    water.sources = {
        "lab": LAB | {"site_list": depths},
        "city": {"type": "table", "path": "city", "timezone": "America/Denver"}
        | {"site_list": {"7": {"well_depth": 210}}},
    }
    ions = [reading("A", "2020-01-01", 40, "calcium"), reading("A", "2020-01-01", 0.02, "arsenic")]
    days = {"2020-01-01": 10, "2021-01-01T18:00:00Z": 11, "2022-01-01": 12}
    far = reading("far", "2020-01-01", 5, longitude=-100)
    water.readings([*(reading("A", *each) for each in days.items()), *ions, far])
    days = {"2020-01-01 20:00": 10.01, "2020-01-01 21:00": 10.01, "2021-01-01 11:00": 11.3}
    days |= {"2022-01-01": 15, "2023-01-01 23:00": 13}
    ions = {"calcium": 40, "magnesium": 10, "arsenic": 0.001}
    rows = [reading("7", "2020-01-01", value, name, sample="s") for name, value in ions.items()]
    water.readings([*(reading("7", *each) for each in days.items()), *rows], "city/all.csv")


def test_pooling_counts_a_shared_reading_once(water):
    agencies(water)
    pooled = {name: {"type": name, "pool": "all"} for name in ("chemistry", "exceedance")}
    pooled["made"] = {"type": "summary", "pool": "all", "parameter": "waterlevel"}
    pooled["series"] = {"type": "timeseries", "pool": "all"}
    water.declare(**pooled, all="wells")
    water.run()
    sites = by_id(water.table("all"))
    assert fields(sites["new"], "record_count well geom") == (0, "lab:new", "POINT (-105 35.5)")
    assert fields(sites["7"], "well match_method match_evidence record_count") == (
        *("lab:A", "position", "lab:A (0 m apart, depths 200 and 210 ft)", 8),
    )
    well = by_id(water.table("made"))["A"]
    assert fields(well, "well well_sites nrecords max") == ("lab:A", "lab:A, city:7", 6, 15)
    assert fields(well, "latest_date latest_value") == (date(2023, 1, 1), 13)
    series = [row for row in water.table("series") if row["well"] == "lab:A"]
    assert [
        fields(row, "id parameter_value") for row in series if row["parameter"] == "waterlevel"
    ] == [
        *(("A", 10), ("A", 11), ("A", 12), ("7", 10.01), ("7", 15), ("7", 13)),
    ]
    assert [row["id"] for row in series if row["parameter"] == "calcium"] == ["A"]
    assert [row["hardness"] for row in water.table("chemistry")] == [approx(141.06)]
    assert [row["arsenic_exceeds"] for row in water.table("exceedance")] == [True]
    assert not water.done()

    water.declare(**pooled, all={"type": "wells", "different": [["lab:A", "city:7"]]})
    water.run()
    counts = {row["id"]: row["nrecords"] for row in water.table("made")}
    assert counts == {"A": 3, "7": 5, "far": 1}


@pytest.fixture
def local(workspace):
    water = Water(workspace, str(workspace.folder / "water.gpkg"))
    agencies(water)
    return water


@pytest.mark.parametrize(
    ("products", "problem"),
    [
        ({"a": {"type": "trend", "pool": "b"}, "b": "summary"}, "no `wells` product 'b'"),
        ({"a": {"type": "trend", "pool": "b"}, "b": {"type": "wells", "sources": "lab"}}, "lacks"),
        ({"a": {"type": "wells", "same": [["A", "city:7"]]}}, "Write it as source:id"),
        (
            {
                "a": {
                    "type": "wells",
                    "same": [["lab:1", "lab:2"]],
                    "different": [["lab:2", "lab:1"]],
                }
            },
            "are one well under 'same'",
        ),
    ],
)
def test_wrong_declarations(local, products, problem):
    local.declare(**products)
    with pytest.raises(ProjectError, match=problem):
        local.run()


def test_a_misspelt_override_fails(local):
    local.declare(all={"type": "wells", "different": [["lab:A", "city:77"]]})
    assert "city has no such site" in str(local.workspace.run().failures)


def layer(water, name, *features):
    found = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}
        for shape, properties in features
    ]
    file = water.workspace.folder / f"{name}.geojson"
    file.write_text(json.dumps({"type": "FeatureCollection", "features": found}))
    return {"type": "layer", "source": {"type": "files", "path": file.name}}


def test_a_pooled_well_takes_its_depth_from_the_register(local):
    local.sources = {"lab": LAB}
    local.readings([reading("RG-2", "2020-01-15", 50), reading("RG-2", "2015", 10)])
    permits = layer(local, "permits", (shapely.Point(-106.5, 35), {"pod": "RG-2", "deep": 205}))
    all_ = {"type": "wells", "layers": {"permits": {"id": "pod", "well_depth": "deep"}}}
    local.declare(permits=permits, all=all_, made={"type": "levels", "pool": "all"})
    local.run()
    [row] = local.table("made")
    assert fields(row, "well_depth remaining_ft") == (205, 155)
    assert row["change_ft"] is None  # The level of 2015 is of no known season.


def test_counts_and_ages_by_polygon(water, monkeypatch):
    monkeypatch.setattr(recency, "today", lambda: date(2025, 2, 1))
    agencies(water)
    boxes = {"west": (-107, 35, -106, 36), "east": (-106, 35, -105, 36), "none": (0, 0, 1, 1)}
    zones = layer(water, "zones", *((shapely.box(*b), {"Name": n}) for n, b in boxes.items()))
    years = [1990, 2022, 2023, 2023, 2024, 2024, 2024, 2025]
    permits = [(shapely.Point(-106, 35.5), {"pod": "RG-1", "done": f"{y}-01-05"}) for y in years]
    permits += [(shapely.Point(-106.5, 35), {"pod": "RG-2", "deep": 205})]
    density = {"type": "well_density", "zones": "zones", "key": "Name"}
    register = {"permits": {"id": "pod", "well_depth": "deep"}}
    products = {"zones": zones, "permits": layer(water, "permits", *permits)}
    products["all"] = {"type": "wells", "sources": ["lab", "city"], "layers": register}
    products["counts"] = density | {"wells": "all"}
    products["ages"] = density | {"wells": "permits", "completed": "done", "years": 3}
    water.workspace.write(database=water.address, sources=water.sources, products=products)
    water.run()
    assert by_id(water.table("all"))["A"]["well_sites"] == "lab:A, city:7, permits:RG-2"
    counts = {row["name"]: row for row in water.table("counts")}
    assert {name: row["well_count"] for name, row in counts.items()} == {
        "west": 9,
        "east": 1,
        "none": 0,
        None: 1,
    }
    assert [counts[name]["monitored_count"] for name in ("west", "east", None)] == [1, 0, 1]
    assert counts["none"]["area_sq_km"] == approx(12_308.46, abs=0.02)
    assert counts["none"]["geom"].startswith("MULTIPOLYGON") and counts[None]["geom"] is None
    west = water.table("ages")[0]
    assert fields(west, "year_2022 year_2024 recent_count this_year_count") == (1, 3, 6, 1)
    assert fields(west, "peak_year trend_wells_per_year undated_count") == (2024, 1, 1)
    assert west["median_age_years"] == 1.5
    assert not water.done()
    layer(water, "permits", *permits[1:])
    assert {name for name, _ in water.done(allow_shrink=True)} >= {"all", "counts", "ages"}
