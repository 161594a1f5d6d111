"""Isolation of each run's state when the dashboard's selection changes, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.usefixtures("speed_up_dashboard")


def select_run(page, name):
    page.locator("#runs a", has_text=name).click()
    expect(page.locator("#name")).to_have_text(name)


def test_notice_is_shown_only_on_its_run(page, static_service, wait_until):
    static_service.add_run("first", "stopped")
    static_service.add_run("second", "stopped", evaluations=10)
    pending_routes = []
    page.route("**/evaluations", lambda route: pending_routes.append(route))
    page.goto(static_service.link)

    def request_export():
        page.click("#export")
        wait_until(lambda: page.evaluate("true") and pending_routes)  # `evaluate` handles events
        return pending_routes.pop()

    request_export().fulfill(body="", headers={"Skerry-Notice": "last population"})
    expect(page.locator("#notice")).to_have_text("last population")
    select_run(page, "first")
    expect(page.locator("#notice")).to_be_hidden()

    select_run(page, "second")
    route = request_export()
    select_run(page, "first")
    with page.expect_response("**/evaluations"):
        route.fulfill(status=409, json={"detail": "late error"})
    with page.expect_response("**/api/cluster"):
        page.evaluate("dispatchEvent(new Event('hashchange'))")
    expect(page.locator("#notice")).to_be_hidden()
    select_run(page, "second")
    expect(page.locator("#notice")).to_have_text("late error")


def test_late_delete_response_keeps_selected_run(page, static_service, wait_until):
    runs = [static_service.add_run(name, "stopped") for name in ("first", "second", "third")]
    pending_routes = []
    page.route(f"**/runs/{runs[2].id}", lambda route: pending_routes.append(route))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(static_service.link)
    page.click("#delete")
    select_run(page, "first")
    wait_until(lambda: page.evaluate("true") and pending_routes)
    pending_routes[0].continue_()
    expect(page.locator("#runs a")).to_have_count(2)
    assert page.url.endswith(runs[0].id)
    expect(page.locator("#name")).to_have_text("first")

    page.goto(f"{static_service.url}#run={runs[2].id}")
    expect(page.locator("#run-not-found")).to_be_visible()
    expect(page).to_have_title("skerry")


def test_output_keeps_text_selection_and_is_cleared_with_its_run(page, static_service):
    static_service.add_run("first", "stopped")
    log_path = static_service.add_run("second", "running").directory / "output.log"
    log_path.write_text("line 1\n")
    page.goto(static_service.link)
    expect(page.locator("#output")).to_have_text("line 1")
    page.evaluate("getSelection().setBaseAndExtent(output.firstChild, 0, output.firstChild, 6)")
    log_path.write_text("line 1\nline 2\n")
    expect(page.locator("#output")).to_contain_text("line 2")
    assert page.evaluate("getSelection().toString()") == "line 1"
    select_run(page, "first")
    expect(page.locator("#output-card")).to_be_hidden()


def test_run_list_follows_state_of_selected_run_between_polls(page, static_service):
    run = static_service.add_run("first", "running")
    page.add_init_script("window.pollDelay = 1e9")  # no poll follows the first
    page.goto(static_service.link)
    expect(page.locator("#runs .state")).to_have_text("running")
    run.update_record(status="failed")
    expect(page.locator("#runs .state")).to_have_text("failed")
