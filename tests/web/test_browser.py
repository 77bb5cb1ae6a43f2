"""Each view, clicked through in Chromium. The tests share a tab for each database."""

import csv
import os
import re
from contextlib import ExitStack

import imagecodecs
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.manual.pages import ROOT
from tests.support.rasters import flat, write_tif
from tests.web.browser import visiting
from tests.web.serving import serving
from tests.web.shown import CROWD, DAYS, MARKUP, write_gauges

DESK, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 780}
RED, GREEN = [255, 77, 94], [10, 200, 30]
HIDE = "value => void Object.defineProperty(document, 'hidden', {value, configurable: true})"
GO = "to => (history.replaceState(null, '', to), dispatchEvent(new Event('hashchange')))"
FITS = """() => [...document.querySelectorAll("html, .body")]
    .every(each => each.scrollWidth <= each.clientWidth)"""


@pytest.fixture(scope="module")
def tabs(browser):
    opened = {}

    def tab_of(site):
        if site.database not in opened:
            allowed = ["clipboard-read", "clipboard-write"]
            opened[site.database] = stack.enter_context(
                visiting(browser, site.client, permissions=allowed)
            )
        return opened[site.database]

    with ExitStack() as stack:
        yield tab_of


@pytest.fixture
def tab(either, tabs):
    """Opens a view, on each database."""
    page = tabs(either)
    page.set_viewport_size(DESK)

    def go(route, follows=False):
        # A hidden page does not follow runs, which costs a `status` every two seconds.
        page.evaluate(HIDE, not follows)
        page.evaluate(GO, f"#/{route}")
        return page

    yield go
    expect(page.locator(".alert")).to_be_empty()
    expect(
        page.locator("main img:not(.leaflet-tile), main b:not(.scale b, .chart b, .marks b)")
    ).to_have_count(0)
    go("left")


def colour_at(page, across=0.5, down=0.5):
    image = imagecodecs.png_decode(page.locator(".map").screenshot())
    return image[int(len(image) * down), int(image.shape[1] * across), :3].tolist()


def colour_at_centre(page):
    return colour_at(page, 0.465, 0.46)


def tiles_are(page, pattern, layers=1):
    tiles = page.locator(".leaflet-tile-loaded")
    expect(tiles.last).to_have_attribute("src", re.compile(pattern))
    expect(page.locator(".leaflet-layer")).to_have_count(layers)
    expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
    expect(tiles.last).to_have_css("opacity", "1")


def traces(chart):
    expect(chart.locator(".scatterlayer .point").first).to_be_attached()
    return chart.evaluate("node => Object.fromEntries(node.data.map(each => [each.name, each.y]))")


def charted(page):
    return traces(page.locator(".chart"))["values"]


def choose_row(page, text):
    page.get_by_role("cell", name=text, exact=True).first.click()


# Health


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


# Tables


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


# Charts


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


# Rasters


def test_a_polar_mosaic_and_its_cube(tab):
    page = tab("product/ice")
    tiles_are(page, DAYS[2])
    expect(page.locator(".heading p")).to_have_text(MARKUP)
    expect(page.locator(".granules")).to_contain_text(MARKUP)
    expect(page.locator(".graticule")).to_contain_text("°")
    footprint = page.locator(".leaflet-overlay-pane path")
    expect(footprint).to_have_count(1)

    # The scene's flat square is 400 to 600 px from its corner, of 1,200 by 1,000.
    box = footprint.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 500 / 1200, box["y"] + box["height"] / 2)
    expect(page.locator(".reading strong")).to_have_text("12")
    expect(page.locator(".picked h2")).to_contain_text(re.compile(r"89\.9\d+°N"))
    assert charted(page) == [10, 11, None, 12]

    page.get_by_label("Footprints").uncheck()
    expect(footprint).to_have_count(0)
    page.get_by_label("Colour scale").select_option("viridis")
    for label, value in (("Lowest value", "0"), ("Highest value", "10")):
        page.get_by_label(label).fill(value)
        page.keyboard.press("Enter")
    page.get_by_label("Day", exact=True).fill("0")
    tiles_are(page, rf"{DAYS[0]}.*viridis&low=0&high=10&")
    expect(page.locator(".reading strong")).to_have_text("10")
    assert colour_at_centre(page) == [253, 231, 37]

    # The address holds all of that.
    page.get_by_label("Zoom in").click()
    tiles_are(page, "/tiles/0/")
    address, place = page.url, page.locator(".mark").bounding_box()
    page.locator("nav").get_by_text("Overview").click()
    page.goto(address)
    tiles_are(page, rf"{DAYS[0]}/tiles/0/.*viridis&low=0&high=10&")
    expect(page.locator(".reading strong")).to_have_text("10")
    expect(footprint).to_have_count(0)
    assert page.locator(".mark").bounding_box() == pytest.approx(place, abs=2)

    page.get_by_role("button", name="Min–max").click()  # noqa: RUF001
    expect(page.get_by_label("Highest value")).to_have_value("100")
    page.get_by_role("button", name="xarray").click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "ice_20240301_COG.tif" in page.evaluate("navigator.clipboard.readText()")

    page.locator("nav").get_by_text("ice-cube").click()
    tiles_are(page, f"ice-cube/{DAYS[2]}/tiles/1/")
    page.get_by_label("Zoom in").click()
    tiles_are(page, "/tiles/0/")
    page.locator(".map").click()
    assert len(charted(page)) == 4


def test_classes_provenance_and_two_days(tab):
    page = tab("product/classes-cube")
    tiles_are(page, "scale=classes")
    assert colour_at_centre(page) == GREEN
    expect(page.locator(".swatches span")).to_have_text(["3", "5", "9"])
    tab("product/cover")
    expect(page.locator(".swatches span")).to_have_text(["3 forest", "5 open water", "9 <b>town"])
    tiles_are(page, "cover/.*scale=classes")
    assert colour_at_centre(page) != colour_at(page, 0.8, 0.46)
    page.locator(".map").click()
    expect(page.locator(".reading strong")).to_have_text("3 forest")
    expect(page.locator(".chart .ytick")).to_have_text(["3"])

    tab("product/repeat?day=2024-03-01&stretch=1,4").get_by_label("Compare with").select_option(
        "2024-04-06"
    )
    tiles_are(page, "2024-04-06", layers=2)
    assert [colour_at(page, across, 0.46) for across in (0.4, 0.6)] == [[0] * 3, [255] * 3]
    page.locator(".map").click()
    expect(page.locator(".reading strong")).to_have_text(["1", "4"])
    expect(page.locator(".granule")).to_have_text("From pass0_20240301.tif")


def test_colour_periods_and_the_edge_of_the_world(tab):
    page = tab("product/photos")
    expect(page.locator(".scale")).to_contain_text("EPSG:4326")
    page.get_by_label("Previous day").click()
    tiles_are(page, f"{DAYS[0]}.*scale=colour")
    expect(page.locator(".scale")).to_contain_text("EPSG:32633")
    tiles_are(tab("product/true-cube"), "true-cube/.*scale=colour")
    assert colour_at_centre(page) == [255, 85, 0]
    expect(page.locator(".ramp")).to_have_count(3)
    page.locator(".map").click()
    expect(page.locator(".reading strong")).to_have_text("200, 100, 50")

    tiles_are(tab("product/true?at=1e30,0,1"), "true/")
    tiles_are(tab("product/world?at=-180,90,0.25"), "world/")
    expect(page.locator(".days output")).to_have_text("Month from 2024-03-01")
    expect(page.locator(".ends small")).to_be_empty()
    expect(tab("product/many").locator(".granules li")).to_have_count(205)
    page.get_by_label("Find a granule").fill("g204")
    expect(page.locator(".granules li:visible")).to_have_count(1)


def test_an_address_names_what_has_gone_and_shows_the_rest(tab):
    page = tab("product/repeat?band=2")
    expect(page.locator(".alert")).to_contain_text("Band 2 is gone")
    tiles_are(page, "repeat/")
    expect(tab("product/fiji?sort=old").locator(".alert")).to_have_text("The column old is gone.")
    page.get_by_role("button", name="depth", exact=True).click()
    expect(page.locator("td:first-child")).to_have_text(["École", "=sum", "100%"])


# Keyboard and phone


def test_the_keyboard_chooses_and_keeps_its_place(tab):
    page = tab("product/repeat")
    tiles_are(page, "repeat/")
    page.locator(".map").press("Enter")
    expect(page.locator(".reading strong")).to_have_text("4")
    page.get_by_label("Colour scale").press("ArrowDown")
    tiles_are(page, "scale=ice")
    expect(page.get_by_label("Colour scale")).to_be_focused()
    expect(tab("product/trends").locator(".note")).to_contain_text("3 of 3")
    page.locator(".map").press("Enter")
    expect(page.locator(".picked h2 small")).to_have_text(MARKUP)
    page.get_by_role("button", name="falling").press("Enter")
    expect(page.locator(".picked h2 small")).to_have_text("a")


def test_a_phone_shows_a_shared_view_above_its_panel(tab):
    tab("left").set_viewport_size(PHONE)
    page = tab('product/trends?sort=id&colour=slope_per_year&feature={"id":"a"}')
    assert charted(page) == list(range(100, 114))
    expect(page.get_by_label("Colour by")).to_have_value("slope_per_year")
    mark, panel = (page.locator(each).bounding_box() for each in (".mark", ".picked"))
    assert 0 < mark["y"] < mark["y"] + mark["height"] < panel["y"]


@pytest.mark.parametrize(
    ("route", "sign"),
    [
        ("", ".weeks"),
        ("product/repeat?compare=2024-03-01&pixel=500100,5999900", ".chart .point"),
        ("product/cover", ".swatches"),
        ("product/ice-cube?pixel=0,0", ".chart .point"),
        ("product/true?pixel=500100,5999900", ".chart .point"),
        ("product/many", ".granules li"),
        ("product/repeat?day=2020-01-01", ".blank a"),
        ("product/unbuilt", "p.blank:has-text('Run')"),
        ("product/crowd?colour=n", ".legend .ramp"),
        ("product/plots", "td"),
        ("table/loose", "td"),
        ('product/limits?feature={"id":"L1"}', ".chart .point"),
        ("product/summaries?only.parameter=nitrate", ".legend .ramp"),
        ('product/by-field?feature={"code":"F1","date":"2024-04-06"}', ".chart .point"),
        ('product/trends?feature={"id":"a"}&filters=[["id","not empty"]]', ".chart .point"),
        ('source/lab?feature={"site":"L2"}', ".chart .point"),
        ("product/gone", ".blank h1"),
    ],
)
def test_each_view_fits_a_phone_and_passes_axe(tab, route, sign):
    page = tab(route)
    for size, scheme in ((PHONE, "dark"), (DESK, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        expect(page.locator(sign).first).to_be_attached()
        if "chart" in sign:
            expect(page.locator(".picked h2")).to_be_in_viewport()
        page.wait_for_function(FITS)
        faults = Axe().run(page).response["violations"]
        grave = [each for each in faults if each["impact"] in ("serious", "critical")]
        assert not [
            (each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"])
            for each in grave
        ]
