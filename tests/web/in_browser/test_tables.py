"""Layers and derived tables, as rows and on a map."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.web.in_browser.looking import (
    colour_at,
)
from tests.web.shown import CROWD, DAYS, MARKUP

RED = [255, 77, 94]


def test_layers_of_every_shape_and_place(tab):
    page = tab("product/plots")
    expect(page.locator(".note")).to_have_text("3 of 3 features")
    expect(page.locator(".scale")).to_contain_text("EPSG:3413")
    page.get_by_label("Table").select_option("it's a #plot")
    expect(page.locator(".note")).to_have_text("1 of 1 feature")
    page.locator(".map").click()
    expect(page.locator(".picked dt")).to_have_text(["name", "<b>size", "is_wet", "day"])
    expect(page.locator(".picked dd")).to_have_text([MARKUP, str(2**60 + 1), "true", DAYS[0]])
    page.get_by_label("Colour by").select_option("name")
    expect(page.locator(".swatches")).to_contain_text(MARKUP)

    expect(tab("product/flock").locator(".note")).to_have_text("1 of 1 feature")
    page.locator(".map").click()
    expect(page.locator(".picked dd").first).to_have_text(MARKUP)
    expect(tab("table/loose").locator(".pager")).to_contain_text("1 to 1 of 1")

    expect(tab("product/fiji?colour=depth").locator(".note")).to_have_text("3 of 3 features")
    expect(page.locator(".scale")).to_contain_text(re.compile(r"^\d\d km"))
    expect(page.locator(".legend small")).to_have_text(["1", "900", "1"])
    expect(page.locator(".swatches")).to_contain_text("no value")


def test_a_table_is_searched_sorted_filtered_and_downloaded(either, tab):
    def downloaded():
        reply = either.client.get(page.get_by_text("Download CSV").evaluate("link => link.href"))
        return [int(row["n"]) for row in csv.DictReader(reply.text.splitlines())]

    page = tab("product/crowd?colour=n")
    expect(page.locator(".note")).to_contain_text(f"from {CROWD:,}. Zoom in")
    expect(page.locator(".legend small")).to_have_text(["0", str(CROWD - 1)])
    assert downloaded() == list(range(CROWD))
    page.get_by_label("Filter operator").select_option("<")
    page.get_by_label("Filter value").fill("250")
    page.keyboard.press("Enter")
    expect(page.locator(".note")).to_have_text(f"250 of {CROWD:,} features")
    page.get_by_role("button", name="n", exact=True).click()
    expect(page.locator("[aria-sort=ascending]")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("td").first).to_have_text("249")
    page.get_by_label("Next rows").click()
    expect(page.locator(".pager")).to_contain_text("101 to 200 of 250")
    assert downloaded() == list(range(249, -1, -1))

    tab(page.url.partition("#/")[2])
    expect(page.locator("td").first).to_have_text("149")
    page.get_by_label("In view").check()
    page.get_by_label("Zoom in").click()
    expect(page.locator(".pager")).to_contain_text(re.compile(r"of 1?\d\d\D"))
    page.get_by_label("In view").uncheck()
    page.get_by_label("Search").fill("77")
    expect(page.locator(".pager")).to_contain_text("1 to 1 of 1")
    tab("source/wells?search=ONERROR")
    expect(page.locator("td:first-child")).to_have_text([MARKUP])
    expect(page.locator(".note")).to_have_text("1 of 3 sites")


def test_a_map_hides_no_exceedance_and_mixes_no_parameters(tab):
    page = tab("product/limits")
    expect(page.locator(".note")).to_have_text("2 of 2 features")
    assert colour_at(page) == pytest.approx(RED, abs=14)
    page.locator(".map").click()
    expect(page.locator(".picked h2 small")).to_have_text("L1")
    expect(page.locator(".marks").first).to_contain_text("┄limit 0.005")

    tab("product/summaries").get_by_label("Shown parameter").select_option("tds")
    expect(page.locator(".legend small")).to_have_text(["300", "400"])
    page.get_by_label("Shown parameter").select_option("")
    expect(page.locator(".legend")).to_contain_text("Choose one parameter")


def test_a_map_mixes_no_bases_and_no_units(tab):
    page = tab("product/summaries?only.parameter=nitrate&only.basis=N")
    expect(page.locator(".legend small")).to_have_text(["2", "2"])
    page.get_by_label("Shown basis").select_option("not given")
    expect(page.locator(".legend small")).to_have_text(["9", "9"])
    page.get_by_label("Shown basis").select_option("")
    expect(page.locator(".legend")).to_contain_text("Choose one basis")
    page.get_by_label("Shown basis").select_option("N")

    page.get_by_label("Shown parameter").select_option("algae")
    expect(page.get_by_label("Shown basis")).to_have_count(0)
    page.get_by_label("Shown latest_units").select_option("RFU")
    expect(page.locator(".legend small")).to_have_text(["3", "3"])
    page.get_by_label("Shown parameter").select_option("")
    expect(page.locator(".pager")).to_contain_text("1 to 9 of 9")


def test_grades_run_from_red_to_blue_whatever_is_selected(tab):
    page = tab("product/index")
    expect(page.locator(".swatches span")).to_have_text(["poor1", "excellent1"])
    page.get_by_label("Search").fill("L2")
    expect(page.locator(".swatches span")).to_have_text(["excellent1"])
    expect(page.locator(".swatches i")).to_have_css("background-color", "rgb(110, 168, 255)")
    tab("product/summaries?search=nitrate")
    expect(page.locator(".pager")).to_contain_text("No rows · parameter arsenic")
