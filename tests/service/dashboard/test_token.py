"""The dashboard's handling of tokens, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.usefixtures("speed_up_dashboard")


def test_rejected_link_token_does_not_replace_saved_token(page, static_service):
    static_service.add_run("first", "stopped")
    page.goto(static_service.link)
    expect(page.locator("#name")).to_have_text("first")

    page.goto(f"{static_service.url}#token=outdated")
    expect(page.get_by_text("rejected the token in this link")).to_be_visible()
    expect(page.locator("#name")).to_be_visible()
    assert "token" not in page.url
    page.reload()
    expect(page.locator("#name")).to_have_text("first")
    expect(page.locator("#token-error")).to_be_hidden()


def test_rejected_token_shows_error_until_valid_token_is_entered(page, static_service):
    page.goto(static_service.url)
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator("#token-error")).to_be_hidden()
    page.fill("#token", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#token-error")).to_contain_text("rejected the token that you entered")
    assert page.evaluate("localStorage.length") == 0

    page.fill("#token", static_service.token)
    page.keyboard.press("Enter")
    expect(page.locator("#no-runs")).to_be_visible()
    expect(page.locator("#token-error")).to_be_hidden()

    static_service.add_run("first", "stopped")
    expect(page.locator("#runs a")).to_have_count(1)
    page.evaluate("localStorage.setItem('skerry token', 'revoked')")
    expect(page.locator("#token-error")).to_contain_text("rejected the saved token")
    expect(page.locator("#runs a")).to_have_count(0)
    expect(page).to_have_title("skerry")


def test_link_token_is_retried_when_service_is_unreachable(page, static_service):
    page.route("**/api/**", lambda route: route.abort())
    page.goto(static_service.link)
    expect(page.locator("#offline")).to_be_visible()
    page.unroute("**/api/**")
    expect(page.locator("#no-runs")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()
