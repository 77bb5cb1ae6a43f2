"""What the charts of readings are given to draw."""

import json

import numpy as np
import pytest

from strandline.web.page.charts import _line
from tests.web.asking import get, in_process


def test_a_long_series_keeps_its_extremes_and_non_detects(workspace):
    times = np.datetime64("2020-01-01T00:00") + np.arange(9000) * 60
    values = ["99" if n == 4321 else "<0.5" if n == 7 else str(5 + n % 3) for n in range(9000)]
    rows = "".join(f"a,{t},arsenic,{v},mg/L\n" for t, v in zip(times, values, strict=True))
    (workspace.folder / "lab.csv").write_text("site,time,parameter,value,unit\n" + rows)
    workspace.write(sources={"lab": {"type": "table", "path": "lab.csv", "timezone": "UTC"}})
    assert workspace.run("lab").ok
    client = in_process(workspace)
    assert get(client, "features/sites", name="lab")["extent"] is None
    [chart] = get(client, "features/sites/feature", name="lab", key='{"site": "a"}')["charts"]
    when, drawn = chart["values"]
    values = [each for each in drawn if each is not None]
    assert (len(values) <= 4000, max(values), min(values)) == (True, 99, 5)
    assert "9,000 readings" in chart["notes"]
    assert np.datetime64(when[drawn.index(99)], "ms") == times[4321]
    assert chart["non_detects"][1] == [0.5]


def test_a_profile_has_a_chart_for_each_depth(workspace):
    rows = "".join(f"a,2024-0{m}-01,oxygen,{9 - d},mg/L,{d},m\n" for m in (1, 2) for d in (1, 5))
    header = "site,time,parameter,value,unit,sample_depth,depth_unit\n"
    (workspace.folder / "lab.csv").write_text(header + rows)
    workspace.write(sources={"lab": {"type": "table", "path": "lab.csv"}})
    assert workspace.run("lab").ok
    client = in_process(workspace)
    charts = get(client, "features/sites/feature", name="lab", key='{"site": "a"}')["charts"]
    found = {each["notes"][-2]: each["values"][1] for each in charts}
    assert found == {"at 1 m": [8, 8], "at 5 m": [4, 4]}


def test_a_trend_is_drawn_on_the_readings_in_its_unit(workspace):
    rows = (
        f"a,{2010 + n}-06-01,algae,{slope * n},{unit}\n"
        for unit, slope, years in (("RFU", 1, range(6)), ("cells/mL", 500, range(6, 12)))
        for n in years
    )
    (workspace.folder / "lab.csv").write_text("site,time,parameter,value,unit\n" + "".join(rows))
    trend = {"type": "trend", "sources": [{"type": "table", "path": "lab.csv"}]}
    workspace.write(products={"trends": trend})
    assert workspace.run().ok
    key = '{"id": "a", "units": "RFU"}'
    own, other = get(in_process(workspace), "features/table/feature", name="trends", key=key)[
        "charts"
    ]
    assert own["trend"][1] == pytest.approx([0, 5], abs=0.01)
    assert (other["notes"][0], "trend" in other) == ("cells/mL", False)


def test_a_line_is_left_open_where_the_record_pauses():
    times = np.array([0, 1, 2, 3, 4, 50, 51, 52, 53])
    measured = times != 52
    _, drawn = _line(times, times.astype(float), measured)
    assert np.array_equal(drawn, [0, 1, 2, 3, 4, np.nan, 50, 51, np.nan, 53], equal_nan=True)


def charts_of(workspace, database, rows, product, key):
    (workspace.folder / "lab.csv").write_text("\n".join(rows) + "\n")
    product = product | {"sources": [{"type": "table", "path": "lab.csv"}]}
    workspace.write(database=database, products={"made": product})
    assert workspace.run().ok
    found = get(in_process(workspace), "features/table/feature", name="made", key=json.dumps(key))
    return found["charts"]


def test_a_trend_runs_through_the_readings_that_it_took(workspace, database_address):
    rows = ["site,time,parameter,value,unit,approval"]
    rows += (f"a,{2010 + n}-06-01,waterlevel,{100 + n},ft,approved" for n in range(6))
    rows += (f"a,{2016 + n}-06-01,waterlevel,150,ft,provisional" for n in range(8))
    trend = {"type": "trend", "approval": "approved"}
    [chart] = charts_of(workspace, database_address, rows, trend, {"id": "a"})
    assert chart["trend"][1] == pytest.approx([100, 105], abs=0.01)
    assert chart["provisional"][1] == [150] * 8


def test_depths_and_non_detects_are_charted_as_the_product_splits_them(workspace, database_address):
    rows = ["site,time,parameter,value,unit,sample_depth,depth_unit"]
    rows += (f"a,{2010 + 2 * n}-06-01,oxygen,9,mg/L,{0.2 + n / 10},m" for n in range(3))
    rows += (f"a,{2011 + 2 * n}-06-01,oxygen,2,mg/L,30,m" for n in range(3))
    rows.append("a,2020-06-01,oxygen,ND,,30,m")
    key = {"id": "a", "sample_depth": 30}
    deep, surface = charts_of(workspace, database_address, rows, {"type": "summary"}, key)
    assert (deep["values"][1], len(deep["no_limit"][0])) == ([2, 2, 2], 1)
    assert ("at 30 m" in deep["notes"], surface["values"][1]) == (True, [9, 9, 9])


def test_the_cause_of_an_exceedance_is_charted_first(workspace):
    rows = ["site,time,parameter,value,unit", "a,2020-06-01,arsenic,0.001,mg/L"]
    rows.append("a,2020-06-01,fluoride,9,mg/L")
    charts = charts_of(workspace, "a.gpkg", rows, {"type": "exceedance"}, {"id": "a"})
    assert [each["parameter"] for each in charts if not each["is_aside"]] == ["fluoride"]
