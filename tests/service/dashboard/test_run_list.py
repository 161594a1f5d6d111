"""The run list, the comparison of runs and the progress of a download, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.usefixtures("speed_up_dashboard")

RECORD_CHARTS_SCRIPT = """() => {
    Plotly.react = (id, traces) => (document.getElementById(id).dataset.traces =
        JSON.stringify(traces.map(({ name, y }) => [name, y])));
}"""
RECORD_LABELS_SCRIPT = """() => {
    window.labels = [];
    new MutationObserver((records) => {
        for (const { addedNodes } of records) labels.push(addedNodes[0].data);
    }).observe(document.getElementById("export"), { childList: true });
}"""


def test_run_list_shows_times_and_marks_infeasible_run(page, static_service):
    static_service.add_run("feasible", "finished", seconds=5.0)
    run = static_service.add_run("infeasible", "finished", feasible=False, seconds=125.0)
    page.goto(static_service.link)
    expect(page.locator("#runs a").first).to_contain_text(str(run.record.submitted_at.year))
    expect(page.locator("#runs a")).to_contain_text(["2 min 5 s", "5.0 s"])
    expect(page.locator("#runs .infeasible").first).to_be_visible()
    expect(page.locator("#runs .infeasible").last).to_be_hidden()


def test_comparison_follows_chosen_runs(page, static_service):
    def make_metrics(best):
        return {
            "best": best,
            "detail": {"history": {"evaluations": [9], "best": [best], "median": [9]}},
        }

    static_service.add_run("first", "finished", **make_metrics(1))
    static_service.add_run("<b>", "finished", **make_metrics(2))
    run = static_service.add_run("third", "running", **make_metrics(3))
    page.goto(static_service.link)
    page.evaluate(RECORD_CHARTS_SCRIPT)
    page.click("#compare")
    expect(page.locator("#comparison-table a")).to_have_text(["third", "<b>"])
    page.get_by_label("first").click()
    static_service.write_metrics(run, **make_metrics(0.5))
    best_cells = page.locator("#comparison-table tr:has(th:text-is('best')) td")
    expect(best_cells).to_have_text(["0.5", "2", "1"])
    expected_traces = '[["third",[0.5]],["&lt;b&gt;",[2]],["first",[1]]]'
    expect(page.locator("#comparison-progress-chart")).to_have_attribute(
        "data-traces", expected_traces
    )

    page.click("#comparison-table a >> text=first")
    expect(page.locator("#name")).to_have_text("first")
    expect(page.locator("#comparison")).to_be_hidden()


def test_download_shows_progress(page, static_service):
    static_service.add_run("first", "finished", evaluations=10)
    page.route("**/evaluations", lambda route: route.fulfill(body="x" * 300_000))
    page.goto(static_service.link)
    page.evaluate(RECORD_LABELS_SCRIPT)
    with page.expect_download():
        page.click("#export")
    expect(page.locator("#export")).to_be_enabled()
    labels = page.evaluate("labels")
    assert labels[:2] == ["Preparing CSV…", "Downloading 0% of 0.3 MB"]
    assert labels[-2:] == ["Downloading 100% of 0.3 MB", "Download CSV"]
