"""The views of a run's evaluations, with real Plotly, in Chromium."""

from playwright.sync_api import expect

import skerry as sk


def click_point(page, point):
    """Plotly receives mouse events on a layer above its points."""
    point.hover(force=True)
    expect(page.locator(".hovertext").filter(visible=True)).to_have_count(1)
    point.click(force=True)


def test_views_are_linked_and_show_user_text_literally(page, static_service, study_store):
    exported = sk.export(study_store)
    front = exported[exported.pareto]
    (markup,) = set(exported.model) - {"tree", "linear"}
    static_service.add_stored_run("study", study_store)
    page.goto(static_service.link)
    expect(page.locator("#top-body tr")).to_have_count(10)
    expect(page.locator("#front-chart .ytitle")).to_have_text(markup)

    # From a point to its parameters and its row.
    click_point(page, page.locator("#front-chart .point").first)
    best_index = front.gain.idxmax()
    expect(page.locator("#details-title")).to_have_text(f"Evaluation {best_index}")
    expect(page.locator("#details-values")).to_contain_text(str(exported.x[best_index]))
    selected_cell = page.locator('#table-body [aria-current="true"] td').first
    expect(selected_cell).to_have_text(str(best_index))

    # From a row to its point, on the axis of the third objective.
    page.select_option("#objectives-y", "area")
    page.select_option("#objectives-color", label=markup)
    expect(page.locator("#objectives-chart .ytitle")).to_have_text("area (min)")
    expect(page.locator("#objectives-text")).to_contain_text(f"; {len(front)} on the front")
    page.get_by_label("Filter pareto").fill("true")
    expect(page.locator("#table-body tr")).to_have_count(len(front))
    page.locator("#table-head button", has_text="gain").click()
    worst = front.loc[front.gain.idxmin()]
    expect(page.locator("#table-body td").first).to_have_text(str(worst.name))
    page.locator("#table-body tr").first.click()
    page.wait_for_function(
        "([x, y]) => { const ring = document.getElementById('objectives-chart').data.at(-1);"
        "return ring.x[0] === x && ring.y[0] === y; }",
        arg=[worst.gain, worst.area],
    )
    traces = page.locator("#objectives-chart .scatterlayer .trace")
    expect(traces.first.locator(".point")).to_have_count(len(front))
    click_point(page, traces.first.locator(".point").first)
    expect(selected_cell).to_have_text(str(best_index))
    expect(page.locator("#objectives-chart .hovertext")).to_contain_text(f"{markup}: ")

    page.get_by_label("Filter x", exact=True).fill("large")
    expect(page.locator("#analysis-error")).to_contain_text("x: expected a condition")
    page.click("#filter-list button >> nth=1")
    page.click("#filter-list button")
    expect(page.locator("#analysis-error")).to_be_hidden()

    page.emulate_media(color_scheme="dark")
    page.click("[data-view=parameters]")
    expect(page.locator("#slice-chart .xtick")).to_have_text(["tree", markup, "linear"])
    expect(page.locator("#parallel-chart polyline")).to_have_count(len(exported.gain.dropna()))
    expect(page.locator("#parallel-chart")).to_contain_text("inactive")
    page.select_option("#importances-objective", "area")
    expect(page.locator("#importances button").first).to_contain_text("status")
    page.click("#importances button >> nth=0")
    expect(page.locator("#slice-chart .xtitle")).to_have_text("status")

    page.click("[data-view=timeline]")
    expect(page.locator("#timeline-chart .barlayer .point")).to_have_count(len(exported))

    page.click("[data-view=failures]")
    group = page.locator("#failure-groups section", has_text=f"ValueError: {markup}")
    failure_count = len(exported[exported.x > 0.8])
    expect(group.locator("h4 b")).to_have_text(f"{failure_count} raised")
    group.get_by_text("Show rows").click()
    expect(page.locator("#table-body tr")).to_have_count(failure_count)
    assert page.locator("main b:text-is('x')").count() == 0
