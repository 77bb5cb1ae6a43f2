"""What a tab shows: its map's colours, its tiles and its charts."""

import re

import imagecodecs
from playwright.sync_api import expect

DESK, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 780}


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
