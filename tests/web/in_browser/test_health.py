"""The overview, and pages that follow a run."""

import os
import re

from playwright.sync_api import expect

from tests.manual.pages import ROOT
from tests.support.rasters import flat, write_tif
from tests.web.browser import visiting
from tests.web.in_browser.looking import charted, choose_row, tiles_are
from tests.web.serving import serving
from tests.web.shown import DAYS, write_gauges


def test_the_overview_shows_flow_freshness_and_days(tab):
    page = tab("")
    card = page.locator(".flow .card").filter
    expect(card(has_text=re.compile("^ice-cube"))).to_contain_text("Stale")
    expect(card(has_text=re.compile("^unbuilt"))).to_contain_text("No data")
    expect(card(has_text=re.compile("^files of crowd"))).to_contain_text("files source")
    expect(card(has_text=re.compile("^files of crowd")).locator(".badge")).to_have_count(0)
    expect(card(has_text=re.compile("^repeat"))).not_to_contain_text("missing")
    calendar = page.get_by_label("Days of ice", exact=True)
    expect(calendar.locator(".held")).to_have_count(3)
    expect(calendar.locator(".gap")).to_have_attribute("title", "2024-03-03: missing")
    calendar.get_by_label(DAYS[1]).click()
    tiles_are(page, f"ice/{DAYS[1]}/")
    page.locator("nav").get_by_text("unbuilt").click()
    expect(page.locator("main")).to_contain_text("strandline run unbuilt")
    expect(tab("product/renamed").locator("main")).to_contain_text("It is gone")


def test_an_open_page_follows_a_mosaic(either, tab):
    page, folder = tab("product/daily", follows=True), either.workspace.folder / "daily"
    tiles_are(page, DAYS[1])
    page.locator(".map").click()
    expect(page.locator(".reading strong")).to_have_text("2")
    write_tif(folder / "20240302.tif", flat(7))
    (folder / "20240303.tif").write_text("not a raster")
    assert not either.workspace.run("daily").ok
    expect(page.locator(".reading strong")).to_have_text("7")
    expect(page.locator(".heading .badge")).to_have_text("Failed")
    expect(page.locator(".heading .failures")).to_contain_text("20240303.tif")
    tab("", follows=True)
    for said in ("daily build 2024-03-03", "20240303.tif", " UTC", "strandline backfill daily"):
        expect(page.locator(".failures")).to_contain_text(said)

    write_tif(folder / "20240303.tif", flat(3))
    assert either.workspace.run("daily").ok
    expect(page.locator(".failures")).to_have_count(0)
    tab(f"product/daily?day={DAYS[0]}")
    expect(page.locator("main")).to_contain_text(f"That day is gone: {DAYS[0]}")


def test_a_site_stays_chosen_through_rebuilds_and_failures(either, tab):
    page, workspace = tab("product/latest", follows=True), either.workspace
    choose_row(page, "n")
    expect(page.locator(".picked h2 small")).to_have_text("n")
    address = page.url
    write_gauges(workspace.folder, "a", "n", "m")
    assert workspace.run("latest").ok
    expect(page.locator(".pager")).to_contain_text("of 3")
    page.locator("nav").get_by_text("Overview").click()
    page.goto(address)
    assert charted(page) == [ord("n")]
    expect(tab('product/latest?feature={"id":"z"}').locator(".picked")).to_contain_text(
        "gone: id z"
    )

    (workspace.folder / "gauges.csv").write_text("no,readings\n1,2\n")
    assert not workspace.run("gauges").ok
    expect(tab("source/gauges", follows=True).locator(".heading .failures")).to_contain_text(
        "gauges.csv"
    )
    expect(page.locator(".heading")).to_contain_text(re.compile(r"Last loaded 20\S+ \S+ UTC"))


def test_a_plugins_files_are_not_called_missing(browser, workspace, monkeypatch):
    plugin = workspace.folder / "plugins/report-1.dist-info"
    plugin.mkdir(parents=True)
    (plugin / "METADATA").write_text("Name: report\nVersion: 1\n")
    point = "[strandline.products]\nreport = tests.core.test_contract:Report\n"
    (plugin / "entry_points.txt").write_text(point)
    monkeypatch.syspath_prepend(plugin.parent)
    monkeypatch.setenv("PYTHONPATH", f"{plugin.parent}{os.pathsep}{ROOT}", prepend=os.pathsep)
    sources = {"scenes": {"type": "files", "path": "."}}
    workspace.write(sources=sources, products={"weekly": {"type": "report", "of": "scenes"}})
    assert workspace.run().ok
    with serving(workspace.folder) as client, visiting(browser, client, "product/weekly") as page:
        expect(page.locator("main")).to_contain_text("It holds 1 file in the store")


def test_an_edited_project_is_no_all_clear(either, tab):
    file = either.workspace.file
    page, before = tab("", follows=True), file.read_bytes()
    try:
        file.write_bytes(before + b"# edited\n")
        expect(page.locator(".alert")).to_contain_text("Restart strandline serve")
        expect(page.locator("header .badge")).to_have_text("Out of date")
    finally:
        file.write_bytes(before)


def test_what_was_asked_while_the_server_was_away_is_answered_after(tab):
    page = tab("product/fiji", follows=True)
    expect(page.locator(".note")).to_have_text("3 of 3 features")
    page.evaluate("() => { window.real = fetch; window.fetch = async () => { throw 'away' } }")
    page.get_by_label("Search").fill("sum")
    expect(page.locator(".alert")).to_contain_text("does not answer")
    page.evaluate("() => { window.fetch = window.real }")
    expect(page.locator("td:first-child")).to_have_text(["=sum"])
