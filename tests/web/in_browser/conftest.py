"""A tab on each database's project, which a module's tests share."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.web.browser import visiting
from tests.web.in_browser.looking import DESK

HIDE = "value => void Object.defineProperty(document, 'hidden', {value, configurable: true})"
GO = "to => (history.replaceState(null, '', to), dispatchEvent(new Event('hashchange')))"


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
