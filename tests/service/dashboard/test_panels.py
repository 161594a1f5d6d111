"""The content of the dashboard's panels for fixed metrics, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.usefixtures("speed_up_dashboard")

MARKUP = "<img src=x onerror=alert(1)>"


def make_failure_metrics(causes, count):
    return {"failures": count, "detail": {"failures": causes, "failure_counts": {"raised": count}}}


def test_failure_list_updates_while_entry_is_expanded(page, static_service):
    cause = "Traceback\nValueError: x is 1"
    run = static_service.add_run("first", "running", **make_failure_metrics([cause], 1))
    page.goto(static_service.link)
    page.click("#failures summary")
    page.locator("#failures pre").select_text()
    summaries = page.locator("#failures summary")

    causes = ["KeyError: a\n", "Traceback\nValueError: x is 2"]
    static_service.write_metrics(run, **make_failure_metrics(causes, 3))
    expect(summaries).to_have_text(["KeyError: a", "ValueError: x is 2", "ValueError: x is 1"])
    expect(page.locator("#failure-counts")).to_have_text("3 raised")
    expect(page.locator("#failures [open] pre")).to_have_text(cause)
    assert page.evaluate("getSelection().toString()") == cause

    page.click("#failures [open] summary")
    expect(summaries).to_have_text(["KeyError: a", "ValueError: x is 2"])


def test_failure_counts_explain_cache_hits(page, static_service):
    metrics = make_failure_metrics(["ValueError"], 12)
    run = static_service.add_run("first", "running", **metrics)
    page.goto(static_service.link)
    expect(page.locator("#failure-counts")).to_have_text("12 raised")
    expect(page.locator("#failure-caption")).to_be_hidden()

    static_service.write_metrics(run, reused=15, **metrics)
    expect(page.locator("#failure-caption")).to_contain_text("15 of 40 evaluations were reused")
    expect(page.locator("#failure-caption")).to_contain_text("CSV has one row per executed")
    expect(page.locator("#tiles small")).to_have_text("15 reused, not in CSV")


def test_best_panel_shows_violations_and_samples_as_text(page, static_service):
    best = {"whole": "[1]", "text": "[1]", "extras": "", "genes": None}
    annotations = {"infeasible": f"{MARKUP} by 2", "samples": "12, standard error 0.1"}
    run = static_service.add_run("first", "running", detail={"best": best | annotations})
    page.goto(static_service.link)
    expect(page.locator("#best-infeasible")).to_have_text(f"INFEASIBLE: {MARKUP} by 2")
    expect(page.locator("#best-samples")).to_have_text("samples: 12, standard error 0.1")

    static_service.write_metrics(run, detail={"best": best}, evaluations=50)
    expect(page.locator("#best-infeasible")).to_be_hidden()
    expect(page.locator("#best-samples")).to_be_hidden()


def test_panels_show_incomplete_first_generation(page, static_service):
    run = static_service.add_run("first", "running")
    page.goto(static_service.link)
    expect(page.locator("#no-result")).to_have_text("No evaluation has completed yet.")

    progress = {"generations": 0, "median": None}
    metrics = make_failure_metrics([], 2)
    static_service.write_metrics(run, best=None, evaluations=2, **progress, **metrics)
    expect(page.locator("#no-result")).to_contain_text("Every evaluation so far has failed")
    expect(page.locator("#failure-counts")).to_be_visible()

    static_service.write_metrics(run, detail={"pruned": 7}, best=None, evaluations=1, failures=1)
    expect(page.locator("#no-result")).to_contain_text("No evaluation at the full fidelity")
    expect(page.locator("#tiles small")).to_have_text("the cost, with 7 pruned")

    metrics["detail"]["history"] = {"evaluations": [3], "best": [1.5], "median": [None]}
    metrics["detail"]["best"] = {"whole": "[1]", "text": "[1]", "extras": "", "genes": [1]}
    static_service.write_metrics(run, evaluations=3, **progress, **metrics)
    expect(page.locator("#genome")).to_have_text("[1]")
    expect(page.locator("#fitness-card")).to_be_visible()
    expect(page.locator("#no-result")).to_be_hidden()


def test_resume_clears_error_and_sends_retry_failed_once(page, static_service):
    metrics = make_failure_metrics(["ValueError", "KeyError"], 5)
    metrics["detail"]["inherited_failures"] = [False, True]
    run = static_service.add_run("first", "failed", "outage", stopped="error", **metrics)
    page.goto(static_service.link)
    expect(page.locator("#failures .inherited summary")).to_have_text("KeyError")
    expect(page.locator("#error")).to_have_text("outage")
    page.get_by_label("retry failed evaluations").check()
    with page.expect_request("**/resume") as request:
        page.click("#resume")
    assert request.value.post_data_json == {"retry_failed": True}
    expect(page.locator("#state")).to_have_text("queued")
    expect(page.locator("#error")).to_be_hidden()

    page.click("#stop")
    with page.expect_request("**/resume") as request:
        page.click("#resume")
    assert request.value.post_data_json == {}
    expect(page.locator("#state")).to_have_text("queued")
    assert not run.record.retry_failed


def test_panels_label_truncation_and_show_all_warnings(page, static_service):
    workers = [{"name": "a", "node": "node", "utilisation": 0.5}]
    samples = [{"generation": 0, "best": [1, 2], "diversity": [1, 1]}]
    detail = {"workers": workers, "islands": 40, "samples": samples}
    run = static_service.add_run("first", "running", workers=300, feasible=False, detail=detail)
    run.warning = "A worker was lost."
    run.publish_view()
    page.goto(static_service.link)
    expect(page.locator("#workers-text")).to_have_text("first 1 of 300 shown")
    expect(page.locator("#islands-card h3")).to_contain_text("first 2 of 40 islands shown")
    expect(page.locator("#warning")).to_contain_text("A worker was lost. No genome satisfies")
