"""The water examples run as written, with only their addresses pointed at stand-ins."""

import time
from urllib.parse import urlsplit

import pytest
import yaml
from pytest import approx

import strandline
from tests.standins.agencies import Nmbgmr, Rise, SevenRivers
from tests.standins.arcgis import LAYER, ArcGis
from tests.standins.sensorthings import NMED_ANALYTES, SensorThings
from tests.standins.usgs import Usgs
from tests.standins.wqp import Wqp, rows_of
from tests.support.shared import needs_shared
from tests.support.water import WATER, WHOLE, by_id, fields


def example(water, name, **servers):
    project = yaml.safe_load(strandline.init(name, water.workspace.file).read_text())
    layers = {name: e["source"] for name, e in project["products"].items() if e["type"] == "layer"}
    for source_name, source in (project["sources"] | layers).items():
        path = LAYER if source["type"] == "arcgis" else urlsplit(source["url"]).path
        source["url"] = servers[source_name].url + path
    water.workspace.write(**project | {"database": water.address})
    water.run()
    return project


def other_agencies(serve):
    """Stand-ins with twelve years of readings, and one with the State Engineer's wells."""
    bureau, isc, rise = map(serve, (Nmbgmr(), SevenRivers(), Rise()))
    arsenic = rise.item(7, "As")
    for n in range(12):
        bureau.level("XX-001", f"{2010 + n}-03-01", 30 - n, "08:30:00")
        isc.level(1, f"{2010 + n}-03-01T15:30Z", 30 - n)
        rise.add(arsenic, f"{2010 + n}-03-01T07:00:00+00:00", 0.02)
    bureau.result("XX-001", "2021-03-01", "Nitrate (as N)", 11)
    isc.result(1, "2021-03-01T15:30Z", "Nitrate", 11)
    for name, value in (("Calcium", 69.7), ("Magnesium", 15.3), ("Sodium", 20), ("Chloride", 12)):
        bureau.result("XX-001", "2021-03-01", name, value)
        isc.result(1, "2021-03-01T15:30Z", name, value)
    kinds = dict.fromkeys(("pod_file", "pod_status", "pod_basin", "aquifer"), "String")
    kinds |= {"depth_well": "Double", "elevation": "Double", "finish_dat": "Date"}
    ose = serve(ArcGis(kinds, "Point"))
    ose.most = 1
    for n, (status, basin) in enumerate(
        [("ACT", "RG"), ("ACT", "RA"), ("PEN", "RG"), ("ACT", "SP")]
    ):
        well = {"pod_file": f"{basin}-{n}", "pod_status": status, "pod_basin": basin}
        ose.add(
            {"x": -106.4 + n, "y": 35},
            depth_well=200,
            finish_dat=int(time.time() - 4e7) * 1000,
            **well,
        )
    servers = {"nmbgmr": bureau, "seven-rivers": isc, "reclamation": rise, "ose-wells": ose}
    ring = [[-107, 34], [-107, 36], [-106, 36], [-106, 34], [-107, 34]]
    for name, key in (("counties", "NAME"), ("basins", "Basin")):
        servers[name] = serve(ArcGis({key: "String", "STATE": "String"}, "Polygon"))
        servers[name].add({"rings": [ring]}, STATE="35", **{key: "Middle"})
    return servers


def test_new_mexico(water, serve):
    usgs, st2, nmed, wqp = map(serve, (Usgs(), SensorThings(), SensorThings(), Wqp()))
    streams = []
    for agency, lon, lat in (("PVACD", -104.4, 33), ("EBID", -106.8, 32), ("BernCo", -106.4, 35)):
        st2.site(agency, lon, lat, agency=agency)
        streams.append(st2.stream(agency))
    for agency, lon, lat in (("CABQ", -106.6, 35.1), ("OSE-Roswell", -104.5, 33.4)):
        st2.site(agency, lon, lat, agency=agency)
        streams.append(st2.stream(agency, "Manual Groundwater Levels"))
    streams.append(st2.stream("PVACD", "Manual Groundwater Levels"))
    st2.site("Tape only", agency="PVACD")
    streams.append(st2.stream("Tape only", "Manual Groundwater Levels"))
    arsenic, nitrate = ({"@iot.id": id_, "name": NMED_ANALYTES[id_]} for id_ in (3, 35))
    tap = nmed.stream("tap", "Result", "mg/L", ObservedProperty=arsenic)
    for site, observed, result in (
        ("clean", arsenic, "< MRL 0.001 MG/L"),
        ("clean", nitrate, "< MDL 0.1 MG/L"),
        ("farm", nitrate, "25 MG/L"),
    ):
        stream = nmed.stream(site, "Result", "mg/L", ObservedProperty=observed)
        nmed.sample(stream, "2021-03-01T00:00:00Z", result, site)
    for n in range(12):
        usgs.add("USGS-1", f"{2010 + n}-03-01", 50 + n)
        nmed.add(tap, f"{2010 + n}-03-01T00:00:00Z", 0.004 + n / 1000)
        wqp.add("NM-1", f"{2010 + n}-03-01", "Nitrate", 20, basis="as NO3")
        for stream in streams:
            st2.add(stream, f"{2010 + n}-03-01T00:00:00Z", 30 - n)
    wqp.add("NM-1", "2020-01-01", "Total dissolved solids", 1500)
    for name, value in WHOLE.items():
        wqp.add("NM-1", "2020-01-01", name.title(), value)
    agencies = dict.fromkeys(("pvacd", "ebid", "bernco", "cabq", "ose-roswell"), st2)
    others = other_agencies(serve)
    project = example(water, "new-mexico", usgs=usgs, nmed=nmed, wqp=wqp, **agencies, **others)
    tables = {name: water.table(name.replace("-", "_")) for name in project["products"]}
    assert len(tables) == 24 and all(tables.values())
    assert [row["pod_file"] for row in tables["ose-wells"]] == ["RG-0", "RA-1"]
    assert {row["source"]: row["water_direction"] for row in tables["level-trends"]} == {
        "usgs": "falling",
        **dict.fromkeys([*agencies, "nmbgmr", "seven-rivers"], "rising"),
    }
    assert {row["source"] for row in tables["albuquerque-trends"]} == {"usgs", "bernco"}
    levels = [row for row in tables["level-summary"] if row["source"] == "pvacd"]
    assert {row["name"]: row["nrecords"] for row in levels} == {"PVACD": 24, "Tape only": 12}
    judged = {row["name"]: row for row in tables["drinking-water"] if row["source"] == "nmed"}
    assert fields(judged["clean"], "arsenic_exceeds nitrate_exceeds") == (False, False)
    assert fields(judged["farm"], "nitrate nitrate_exceeds") == (25, True)
    assert judged["tap"]["exceeded_analytes"] == "arsenic"
    [portal] = [row for row in tables["drinking-water"] if row["source"] == "wqp"]
    assert portal["exceeded_analytes"] is None
    exceeded = {row["source"]: row["exceeded_analytes"] for row in tables["drinking-water"]}
    assert fields(exceeded, "nmbgmr seven-rivers reclamation") == ("nitrate", None, "arsenic")
    assert len(water.workspace.files()) == 5
    ions = {row["source"]: row for row in tables["major-ions"]}
    assert ions["wqp"]["water_type"] == "Ca-HCO3"
    assert fields(ions["nmbgmr"], "hardness ion_balance") == (approx(237, abs=0.1), None)
    assert {row["direction"] for row in tables["levels"]} == {"declining", "rising"}
    assert {row["source"] for row in tables["all-wells"]} == {*project["sources"], "ose-wells"}
    stated = {row["usgs_site_id"] for row in tables["all-wells"] if row["source"] == "nmbgmr"}
    assert stated == {"340600106540001"}
    wells = len({row["well"] for row in tables["all-wells"]})
    for name in "wells-by-county", "wells-by-basin":
        assert sum(row["well_count"] for row in tables[name]) == wells
    assert fields(tables["well-ages"][0], "name recent_count") == ("Middle", 1)
    assert len(tables["recent-wells"]) == 2


def test_hardness_takes_both_ions_from_one_sample(water, serve):
    wqp = serve(Wqp())
    for site, calcium, magnesium in (("a", 69.7, 15.3), ("b", 31.9, 6.04)):
        wqp.add(site, "2020-01-01", "Calcium", calcium)
        wqp.add(site, "2020-01-01", "Magnesium", magnesium)
    for site in "ac":
        wqp.add(site, "2021-01-01", "Calcium", 1)
        wqp.add(site, "2022-01-01", "Magnesium", 1)
    example(water, "hardness", wqp=wqp)
    assert [fields(row, "id hardness_caco3 hardness_class") for row in water.table("hardness")] == [
        ("a", approx(237.0, abs=0.05), "very hard"),
        ("b", approx(105, abs=0.5), "moderate"),
    ]


@pytest.fixture
def potomac(serve):
    files = (WATER / "wqp" / f"legacy_{kind}_potomac.csv" for kind in ("stations", "results"))
    return serve(Wqp("legacy", *map(rows_of, files)))


@needs_shared
def test_hardness_agrees_with_what_the_usgs_reported(water, potomac):
    product = yaml.safe_load(strandline.init("hardness", water.workspace.file).read_text())
    query = product["products"]["hardness"]["query"].replace("WHERE place = 1", "")
    water.sources = {"wqp": potomac.source(parameters=product["sources"]["wqp"]["parameters"])}
    water.declare(
        hardness={"type": "sql", "query": query.replace("fraction, calcium", "sample, calcium")}
    )
    water.run()
    reported = {
        row["ActivityIdentifier"]: float(row["ResultMeasureValue"])
        for row in potomac.results
        if row["USGSPCode"] == "00900"
    }
    ours = [row for row in water.table("hardness") if row["sample"] in reported]
    assert len(ours) > 20
    errors = sorted(abs(row["hardness_caco3"] / reported[row["sample"]] - 1) for row in ours)
    # For two samples the USGS reports 1.2% and 1.5% more than its calcium and magnesium give.
    assert errors[-3] < 0.01 and errors[-1] < 0.02
    assert (69.7, 15.3) in {fields(row, "calcium magnesium") for row in ours}


@needs_shared
def test_the_potomac_file(water, potomac):
    names = {"nitrate": "Nitrate", "arsenic": "Arsenic", "sulfate": "Sulfate", "ph": "pH"}
    water.sources = {"wqp": potomac.source(parameters=names)}
    as_no3 = {"type": "exceedance", "limits": {"nitrate": {"max": 44.27, "basis": "NO3"}}}
    water.declare(
        summary="summary", trend="trend", series="timeseries", mcl="exceedance", no3=as_no3
    )
    water.run()
    series = water.table("series")
    assert sum(row["nrecords"] for row in water.table("summary")) == len(series) > 1000
    assert all(row["parameter_value"] is None for row in series if row["non_detect"])

    # The USGS reports each nitrate result both as N and as NO3. It is here once, as N.
    nitrate = {
        r["sample"]: r["parameter_value"]
        for r in series
        if fields(r, "parameter fraction") == ("nitrate", "dissolved")
    }
    twins = {
        row["ActivityIdentifier"]: float(row["ResultMeasureValue"])
        for row in potomac.results
        if row["USGSPCode"] == "71851" and row["ResultMeasureValue"][:1].isdigit()
    }
    both = {(nitrate[sample], value) for sample, value in twins.items() if nitrate.get(sample)}
    assert (0.613, 2.71) in both
    for as_n, value in both:
        assert as_n * 4.427 == approx(value, rel=0.02, abs=0.01)

    mcl, no3 = by_id(water.table("mcl")), by_id(water.table("no3"))
    judged = {
        site: row
        for site, row in mcl.items()
        if row["nitrate_exceeds"] is not None and row["nitrate"]
    }
    assert any(2.26 < row["nitrate"] < 10 for row in judged.values())
    for site, row in judged.items():
        assert row["nitrate_exceeds"] == no3[site]["nitrate_exceeds"] == (row["nitrate"] > 10)
    slopes = [
        row["slope_per_year"] for row in water.table("trend") if row["parameter"] == "nitrate"
    ]
    assert 0 < max(abs(slope) for slope in slopes if slope is not None) < 2
