"""Headless Chromium, and pages that fail on a console error or a request to another host."""

import os
import shutil
from contextlib import contextmanager

INSTALL = "no Chromium. Install it with: apt-get install chromium"
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def chromium_path():
    return os.environ.get("CHROMIUM") or shutil.which("chromium")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium_path(), args=FLAGS.split())


@contextmanager
def visiting(browser, client, route="", **options):
    home = f"{str(client.base_url).rstrip('/')}/"
    options = {"viewport": {"width": 1280, "height": 800}} | options
    faults = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda asked: asked.url.startswith(home) or faults.append(asked.url))
        page.goto(f"{home}#/{route}")
        yield page
        faults += filter(None, page.locator(".alert").all_inner_texts())
    assert not faults, faults
