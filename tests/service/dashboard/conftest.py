"""Fixtures that open the dashboard in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    # The dashboard uses no WebGL, and a GPU that is emulated in software is slow.
    "--disable-gpu",
    "--disable-software-rasterizer",
]
NON_LOOPBACK_URL = re.compile(r"^(?!.*//127\.0\.0\.1:)")


@pytest.fixture(scope="module")
def browser():
    # The headless shell has the same engine, and starts faster.
    executable = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not executable:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Fail the test on a script error, or on any request to a host other than loopback."""
    errors = []

    def record_policy_violation(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    def block_request(route):
        errors.append(route)
        route.abort()

    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_policy_violation)
        page.route(NON_LOOPBACK_URL, block_request)
        yield page
    assert errors == []


@pytest.fixture
def speed_up_dashboard(page):
    """Replace Plotly, which takes seconds to load, and shorten the poll interval to 200 ms."""
    stub = "window.Plotly = { react() {} };"
    page.route(
        "**/plotly.min.js", lambda route: route.fulfill(body=stub, content_type="text/javascript")
    )
    page.add_init_script("""
        const nativeSetTimeout = setTimeout;
        window.pollDelay = 200;
        window.setTimeout = (callback, delay) =>
            nativeSetTimeout(callback, delay === 2000 ? window.pollDelay : delay);
    """)
