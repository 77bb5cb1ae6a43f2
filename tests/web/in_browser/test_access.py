"""The keyboard, a phone, and axe-core on each kind of view."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.web.in_browser.looking import DESK, PHONE, charted, tiles_are
from tests.web.shown import MARKUP

FITS = """() => [...document.querySelectorAll("html, .body")]
    .every(each => each.scrollWidth <= each.clientWidth)"""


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
        ("product/weather?scale=colour", ".channel"),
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
