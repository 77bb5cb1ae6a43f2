"""Mosaics and cubes of every kind."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.rasters import noise
from tests.web.in_browser.looking import charted, colour_at, colour_at_centre, tiles_are
from tests.web.serving import serving
from tests.web.shown import DAYS, MARKUP

GREEN = [10, 200, 30]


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
    for name in ("classes-cube", "classes-as-given"):
        page = tab(f"product/{name}")
        expect(page.locator(".swatches span")).to_have_text(["3", "5", "9"])
        tiles_are(page, f"{name}/.*scale=classes.*3%2C5%2C9")
        assert colour_at_centre(page) == GREEN
    tab("product/cover")
    expect(page.locator(".swatches span")).to_have_text(["3 forest", "5 open water", "9 <b>town"])
    tiles_are(page, "cover/.*scale=classes.*3%2C5%2C9")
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
    assert colour_at_centre(page) == [200, 100, 50]
    expect(page.locator(".ramp")).to_have_count(3)
    page.locator(".map").click()
    expect(page.locator(".reading strong")).to_have_text("200, 100, 50")

    tiles_are(tab("product/true?at=1e30,0,1"), "true/")
    tiles_are(tab("product/world?day=2024-03-20&at=-180,90,0.25"), "world/")
    expect(page.locator(".days output")).to_have_text("2024-03-01 to 2024-03-31")
    expect(page.locator(".ends small")).to_be_empty()
    tab("product/world?pixel=-190.5,0.5")
    expect(page.locator(".reading strong")).to_have_text(f"{noise((180, 360))[89, 349]:.6g}")
    expect(tab("product/many").locator(".granules li")).to_have_count(205)
    page.get_by_label("Find a granule").fill("g204")
    expect(page.locator(".granules li:visible")).to_have_count(1)


def test_an_address_names_what_has_gone_and_shows_the_rest(tab):
    page = tab("product/repeat?band=2")
    expect(page.locator(".alert")).to_contain_text("Band 2 is gone")
    tiles_are(page, "repeat/")
    assert "band=2" in page.url
    tab("product/repeat?crs=EPSG:32634&pixel=500100,5999900")
    expect(page.locator(".alert")).to_contain_text("it was in EPSG:32634, and this is EPSG:32633")
    expect(page.locator(".picked")).to_contain_text("Choose a place")
    expect(tab("product/fiji?sort=old").locator(".alert")).to_have_text("The column old is gone.")
    page.get_by_role("button", name="depth", exact=True).click()
    expect(page.locator("td:first-child")).to_have_text(["École", "=sum", "100%"])


def test_days_of_other_extents_and_classes_are_compared_under_one_legend(tab):
    page = tab("product/drift?day=2024-03-01&compare=2024-03-02&divide=60&at=511010,5991000,30")
    expect(page.locator(".swatches span")).to_have_text(["22280", "24144"])
    tiles_are(page, "2024-03-02", layers=2)
    listed = page.locator(".swatches i").evaluate_all("all => all.map(e => e.style.background)")
    first, second = ([int(each) for each in re.findall(r"\d+", css)] for css in listed)
    assert max(abs(one - other) for one, other in zip(first, second, strict=True)) > 60

    # The centre is at the first day's column 367, and the second day's lie from 650 to 740.
    width = page.locator(".map").bounding_box()["width"]
    drawn = [colour_at(page, 0.5 + (col - 367) / width, 0.46) for col in (300, 645, 655, 735, 745)]
    assert [each in (first, second) and each for each in drawn] == [first, 0, second, second, 0]

    swatches = tab("product/recoloured?compare=2024-03-01").locator(".swatches")
    expect(swatches.locator("span")).to_have_text(["1 (2024-03-02)", "1 (2024-03-01)"])
    expect(swatches.locator("i").last).to_have_css("background-color", "rgb(255, 0, 0)")


def test_bands_keep_their_names_units_and_granules(tab):
    page = tab("product/weather?band=pressure&pixel=500100,5999900")
    expect(page.locator(".reading strong")).to_have_text("99 hPa")
    expect(page.locator(".granule")).to_have_text("air is from b_20240301.tif")
    page.get_by_label("Colour scale").select_option("colour")
    expect(page.locator(".reading strong")).to_have_text("30 K, 99 hPa, 7")
    page.get_by_role("combobox", name="Red").select_option(label="cloud")
    tiles_are(page, "bands=2%2C1%2C2")
    tab(page.url.partition("#/")[2])
    expect(page.locator(".reading strong")).to_have_text("7, 99 hPa, 7")


def test_a_day_that_cannot_be_read_does_not_show_another(browser, workspace):
    for day in (1, 2):
        workspace.granule(f"a_2024030{day}", day)
    workspace.declare()
    assert workspace.run().ok
    cog = workspace.path(DAYS[0])
    cog.write_bytes(cog.read_bytes()[:-20])
    with serving(workspace.folder) as client, browser.new_page() as page:
        page.goto(f"{client.base_url}/#/product/daily?compare={DAYS[0]}")
        expect(page.locator(".alert")).to_contain_text("to compare, 2024-03-01, cannot be read")
        tiles_are(page, DAYS[1])
        page.get_by_label("Previous day").click()
        expect(page.locator(".leaflet-layer")).to_have_count(0)
        expect(page.locator("aside")).to_be_hidden()
        page.get_by_label("Next day").click()
        tiles_are(page, DAYS[1])
        expect(page.get_by_label("Colour scale")).to_be_visible()
