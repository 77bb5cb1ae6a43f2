"""Charts of readings, trends and zones."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.in_browser.looking import charted, choose_row, traces


def test_readings_are_charted_by_kind_with_their_marks(tab):
    page = tab("source/lab")
    choose_row(page, "L1")
    expect(page.locator("figure")).to_have_count(5)
    figure = page.locator("figure").filter
    assert traces(figure(has_text="total").locator(".chart")) == {"values": [0.5]}
    assert traces(figure(has_text="as N").locator(".chart")) == {"values": [2]}
    assert traces(figure(has_text="basis unknown").locator(".chart")) == {"values": [9]}
    drawn = traces(figure(has_text="dissolved").locator(".chart"))
    assert (drawn["values"], drawn["non_detects"]) == ([0.004, None, 0.003], [0.002])
    assert (drawn["above"], len(drawn["no_limit"]), len(drawn["failed"])) == ([0.02], 1, 1)
    expect(figure(has_text="dissolved")).to_contain_text("EPA limit 0.01")
    expect(figure(has_text="basis unknown")).not_to_contain_text("limit")
    low, high = (
        figure(has_text="as N").locator(".chart").evaluate("node => node.layout.yaxis.range")
    )
    assert low < 2 < 10 <= high


def test_a_trend_and_a_zone_show_their_series(tab):
    page = tab("product/trends")
    expect(page.locator(".swatches")).to_contain_text(re.compile("falling.*rising"))
    choose_row(page, "falling")
    drawn = traces(page.locator(".chart"))
    assert drawn["values"] == list(range(100, 114))
    assert drawn["trend"] == pytest.approx([100, 113], abs=0.05)
    foot, top = page.locator(".chart").evaluate("node => node.layout.yaxis.range")
    assert foot > top

    expect(tab("product/by-field").get_by_label("Shown date")).to_have_value("2024-04-06")
    assert "only.date=2024-04-06" in page.url
    choose_row(page, "F1")
    assert charted(page) == [1, 2, 3, 4]


def test_a_lone_value_in_a_long_series_has_a_mark(tab):
    page = tab("product/gone")
    expect(page.locator(".blank h1")).to_be_visible()
    page.evaluate("""async () => {
      const times = Array.from({ length: 200 }, (_, day) => day * 86400000);
      const values = times.map((_, day) => ([7, 90, 91].includes(day) ? day : null));
      const { figure } = await import("./page/static/chart.js");
      const { node, draw } = figure({ values: [times, values] });
      document.querySelector(".body").append(node);
      await draw(new AbortController().signal);
    }""")
    sizes = page.locator(".chart").evaluate("node => node.data[0].marker.size")
    assert (sizes[7] > 0, sizes[90], sizes[91]) == (True, 0, 0)


def test_a_zone_of_classes_shows_its_majority(tab):
    page = tab("product/cover-by-field")
    expect(page.get_by_label("Colour by")).to_have_value("majority")
    expect(page.locator(".swatches span")).to_have_text(["31"])  # One zone of class 3.
    choose_row(page, "F1")
    assert charted(page) == [3]
