"""`chemistry` and `wqi`. The worked analyses are those that the USGS and the CCME publish."""

import csv
from datetime import date

import pytest
from pytest import approx

from strandline.series.products.ions import analysis
from tests.standins.wqp import Wqp, rows_of
from tests.support.shared import needs_shared
from tests.support.water import WATER, WHOLE, Water, by_id, fields, reading


def sample(site, time, values, **more):
    return [reading(site, time, value, name, **more) for name, value in values.items()]


def without(*names):
    return {name: value for name, value in WHOLE.items() if name not in names}


def test_a_whole_analysis():
    row = analysis(WHOLE, {})
    assert fields(row, "cations anions") == approx((8.176, 7.815), abs=0.001)
    assert fields(row, "sar ion_balance") == approx((0.30, 2.26), abs=0.005)
    assert fields(row, "hardness ca_pct hco3_pct") == approx((378, 71, 85), abs=0.7)
    assert fields(row, "water_type hardness_class sar_class balance_class") == (
        *("Ca-HCO3", "very hard", "low", "balanced"),
    )
    row = analysis(WHOLE | {"nitrate": 2.93}, {})
    assert fields(row, "ion_balance major_ion_balance") == approx((0.94, 2.26), abs=0.005)


@pytest.mark.parametrize(
    ("values", "hardness", "sar"), [((69.7, 15.3, 57.6), 237, 1.63), ((31.9, 6.04, 11), 105, 0.47)]
)
def test_hardness_and_sar_need_only_their_own_ions(values, hardness, sar):
    row = analysis(dict(zip(("calcium", "magnesium", "sodium"), values, strict=True)), {})
    assert (row["hardness"], row["sar"]) == (approx(hardness, abs=0.5), approx(sar, abs=0.005))
    assert "ion_balance" not in row and "water_type" not in row
    assert row["missing_ions"] == "potassium, bicarbonate, chloride, sulfate"


def test_what_an_analysis_cannot_say_is_left_out():
    assert "sar" not in analysis(without("magnesium"), {})
    assert fields(analysis(WHOLE | {"chloride": 400}, {}), "balance_class water_type") == (
        *("suspect", None),
    )
    assert analysis(without("potassium"), {"potassium": 1})["water_type"] == "Ca-HCO3"
    assert "ion_balance" not in analysis(without("sulfate"), {"sulfate": 100})
    assert "hardness" not in analysis(without("magnesium"), {"magnesium": float("nan")})
    assert "sar" not in analysis(without("sodium"), {"sodium": 1})
    titrated = analysis(without("bicarbonate") | {"alkalinity": 332.3}, {})
    assert titrated["ion_balance"] == approx(2.26, abs=0.02)
    even = analysis(WHOLE | {"sodium": 100, "chloride": 90, "sulfate": 210}, {})
    assert even["water_type"] == "mixed-mixed"


def test_a_row_is_of_one_sample(water):
    brine = WHOLE | {"sodium": 2300, "chloride": 3550, "sulfate": "<1"}
    rows = [
        *sample("a", "2010-05-01", brine),
        *sample("a", "2015-05-01", without("carbonate")),
        *sample("a", "2020-05-01", {"calcium": 1, "magnesium": 1}),
        *sample("a", "2022-05-01", {"chloride": "lost"}),
        *sample("years", "2001-01-01", {"calcium": 50}),
        *sample("years", "2019-01-01", {"magnesium": 5}),
        *sample("ids", "2020-01-01", {"calcium": 50}, sample="x"),
        *sample("ids", "2020-01-01", {"magnesium": 5}, sample="y"),
        *sample("both", "2020-01-01T10:00:00Z", brine, fraction="dissolved", sample="z"),
        *sample("both", "2020-01-01T10:00:00Z", {"calcium": 900}, fraction="total", sample="z"),
        *sample("both", "2020-01-01T10:00:00Z", {"sulfate": 9}, fraction="total", sample="z"),
        *sample("units", "2020-01-01", without("calcium", "carbonate", "potassium")),
        *sample("units", "2020-01-01", {"calcium": 117_000}, unit="ug/L"),
        *sample("units", "2020-01-01", {"carbonate": "ND"}, unit=""),
        *sample("units", "2020-01-01", {"potassium": "<1", "nitrate": 50}),
        reading("levels only", "2020-01-01", 3),
    ]
    made = by_id(water.make(rows, "chemistry"))
    assert made.keys() == {"a", "years", "ids", "both", "units"}
    assert fields(made["a"], "date last_sampled calcium water_type") == (
        *(date(2015, 5, 1), date(2020, 5, 1), 117, "Ca-HCO3"),
    )
    assert made["a"]["set_aside"].startswith("chloride: ") and not made["both"]["set_aside"]
    assert made["both"]["non_detects"] == "sulfate <1"
    assert fields(made["years"], "calcium magnesium hardness") == (None, 5, None)
    assert made["ids"]["hardness"] is None
    assert fields(made["both"], "sample fractions calcium water_type") == (
        *("z", "dissolved", 117, "Na-Cl"),
    )
    # Nitrate of no stated basis could be 4.4 times as much or as little.
    assert fields(made["units"], "calcium nitrate water_type non_detects") == (
        *(approx(117), None, "Ca-HCO3", "carbonate, potassium <1"),
    )


@pytest.fixture
def local(workspace):
    return Water(workspace, str(workspace.folder / "water.gpkg"))


@needs_shared
def test_the_portals_own_analysis(local, serve):
    files = (WATER / "wqp" / f"legacy_{kind}_potomac.csv" for kind in ("stations", "results"))
    stations, results = map(rows_of, files)
    results = [row for row in results if row["ActivityIdentifier"] == "nwiswv.01.02100041"]
    names = {name: name.title() for name in (*WHOLE, "nitrate")}
    local.sources = {"wqp": serve(Wqp("legacy", stations, results)).source(parameters=names)}
    local.declare(ions="chemistry")
    local.run()
    [row] = local.table("ions")
    assert fields(row, "sar ion_balance major_ion_balance") == approx((0.3, 0.94, 2.26), abs=0.005)


@needs_shared
def test_the_index_of_the_ccme_manual(local):
    with (WATER / "examples" / "ccme_wqi_manual_example.csv").open() as file:
        table = [row for row in csv.DictReader(file) if row["Value"]]
    names = {row["Variable"]: row for row in table}
    names = {name: (f"variable{n}", row) for n, (name, row) in enumerate(names.items())}
    limits = {
        name: {"min": row["LowerLimit"] or None, "max": row["UpperLimit"] or None}
        for name, row in names.values()
    }
    rows = [reading("a", row["Date"], row["Value"], names[row["Variable"]][0]) for row in table]
    [row] = local.make(rows, "wqi", limits=limits)
    assert fields(row, "n_analytes_tested n_tests n_failed_tests wqi_class") == (10, 103, 4, "good")
    assert fields(row, "f1 f2 f3") == approx((20, 3.88, 2.78), abs=0.005)
    assert row["wqi"] == approx(88.1, abs=0.05)


def test_the_index_needs_four_analytes_four_times(local):
    clean = {"arsenic": "<0.002", "fluoride": 1, "chloride": 20, "sulfate": 30}
    rows = [row for n in (1, 2, 3) for s in "abc" for row in sample(s, f"202{n}-01-01", clean)]
    rows += sample("a", "2024-01-01", clean | {"arsenic": 0.03}, fraction="total")
    rows += sample("a", "2024-01-01", {"arsenic": 0.02}, fraction="dissolved")
    rows += sample("b", "2024-01-01", clean | {"arsenic": "<0.05"})
    rows += sample("c", "2024-01-01", clean) + sample("c", "2025-01-01", {"arsenic": "lost"})
    made = by_id(local.make(rows, "wqi"))
    assert fields(made["a"], "n_tests f1 f2 f3") == approx((16, 25, 6.25, 100 / 9))
    assert fields(made["a"], "wqi exceeded_analytes") == (approx(83.8, abs=0.01), "arsenic")
    assert fields(made["b"], "wqi wqi_class n_unusable") == (None, "not enough data", 1)
    assert fields(made["c"], "wqi wqi_class") == (None, "indeterminate")
    assert made["c"]["set_aside"].startswith("arsenic: ")


def test_what_the_index_cannot_test_is_no_all_clear(local):
    clean = {"tds": 200, "fluoride": 1, "chloride": 20, "sulfate": 30}
    sites = "basis", "flag", "settled", "solids", "muddy"
    rows = [row for n in range(4) for s in sites for row in sample(s, f"202{n}-01-01", clean)]
    rows += sample("basis", "2020-01-01", {"nitrate": 90})
    rows += sample("flag", "2020-01-01", {"arsenic": 0.5}, qualifier="H")
    rows += sample("settled", "2020-01-01", {"arsenic": "<0.05"})
    rows += [row for s in ("flag", "settled") for row in sample(s, "2021-01-01", {"arsenic": 1e-3})]
    for site, value in ("solids", 0.001), ("muddy", 0.5):
        rows += sample(site, "2020-01-01", {"arsenic": value}, fraction="Suspended")
    local.readings(rows)
    local.declare(made="wqi", mcl="exceedance")
    local.run()
    made, mcl = by_id(local.table("made")), by_id(local.table("mcl"))
    verdict = "wqi wqi_class indeterminate_analytes"
    assert fields(made["basis"], verdict) == (None, "indeterminate", "nitrate")
    assert fields(made["flag"], verdict) == (None, "indeterminate", "arsenic")
    assert fields(made["settled"], verdict) == (100, "excellent", None)
    assert "arsenic" not in made["solids"]["analytes"]
    assert made["muddy"]["exceeded_analytes"] == "arsenic"
    assert (mcl["solids"]["arsenic_exceeds"], mcl["muddy"]["arsenic_exceeds"]) == (None, True)


def test_each_figure_has_its_latest_sample_and_doubts_show(local):
    rows = [
        *sample("a", "1975-01-01", WHOLE),
        *sample("a", "2000-01-01", WHOLE | {"chloride": 400}),
        *sample("a", "2010-01-01", {"calcium": 69.7, "magnesium": 15.3, "sodium": 57.6}),
        *sample("a", "2020-01-01", {"calcium": 10, "magnesium": 1}),
        *sample("solids", "2020-01-01", {"calcium": 2, "magnesium": 1}, fraction="Suspended"),
        *sample("flag", "2020-01-01", without("carbonate") | {"nitrate": 40}),
        *sample("flag", "2020-01-01", {"carbonate": 30}, qualifier="H"),
        *sample("rejected", "2020-01-01", {"calcium": 30}, qualifier="R"),
        *sample("twice", "2020-01-01", {"calcium": 30, "magnesium": 9}),
        *sample("twice", "2020-01-01", {"calcium": 40, "magnesium": 5}),
        *sample("depth", "2020-01-01", {"calcium": 10}, sample="x", depth=0.5, depth_unit="m"),
        *sample("depth", "2020-01-01", {"magnesium": 1}, sample="x"),
    ]
    made = by_id(local.make(rows, "chemistry"))
    a = made["a"]
    assert (a["date"].year, a["balance_class"], a["water_type"]) == (2000, "suspect", None)
    assert fields(a, "latest_hardness latest_sar latest_water_type") == (
        *(approx(29.088), approx(1.63, abs=0.005), "Ca-HCO3"),
    )
    years = [a[f"latest_{name}_date"].year for name in ("hardness", "sar", "water_type")]
    assert years == [2020, 2010, 1975]
    assert "solids" not in made and made["depth"]["hardness"] == approx(29.088)
    assert fields(made["flag"], "ion_balance set_aside") == (
        *(None, "carbonate: suspect; nitrate: its unit or basis is not known"),
    )
    assert made["rejected"]["set_aside"] == "calcium: rejected by its provider"
    assert made["twice"]["set_aside"].startswith("calcium: another row")
