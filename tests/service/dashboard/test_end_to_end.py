"""The dashboard with real runs and real Plotly, in Chromium."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import skerry as sk

MARKUP = "<img src=x onerror=alert(1)>\u2028"


def test_dashboard_shows_and_controls_live_run(page, service, write_project):
    body = f"time.sleep(0.002); assert x[0] < 4, {MARKUP!r}; return x @ x"
    spec_path = write_project(f"print({MARKUP!r}); {body}", "islands = { count = 3, every = 2 }")
    page.goto(service.url)
    page.fill("#token", service.token)
    page.keyboard.press("Enter")
    expect(page.locator("#no-runs")).to_be_visible()

    run = service.client.submit(spec_path, name=f"={MARKUP}.", evaluations=10**6)
    expect(page.locator("#migration-map circle")).to_have_count(3)
    for chart, trace_count in {"fitness": 2, "islands": 3, "diversity": 3}.items():
        expect(page.locator(f"#{chart}-chart .scatterlayer .trace")).to_have_count(trace_count)
    expect(page.locator(".worker-cells span")).to_have_count(1)
    evaluations_tile = page.locator("#tiles dd").nth(2)
    expect(evaluations_tile).not_to_have_text(evaluations_tile.inner_text())
    page.click("#failures summary")
    for selector in ("#name", "#runs b", "#failures pre", "#output"):
        expect(page.locator(selector)).to_contain_text(MARKUP.strip())
    expect(page.locator("#failures pre")).to_contain_text("model.py")
    assert page.locator("main img, nav img").count() == 0

    page.click("[data-view=evaluations]")
    expect(page.locator("#table-body tr")).to_have_count(50)
    table_caption = page.locator("#table-text")
    expect(table_caption).not_to_have_text(table_caption.inner_text())
    page.click("[data-view=overview]")

    page.click("#stop")
    expect(page.locator("#state")).to_have_text("stopped")
    expect(evaluations_tile).to_have_text(f"{run.wait().evaluations:,}")
    with page.expect_download() as download:
        page.click("#export")
    assert Path(download.value.path()).read_text().startswith("x0,x1,x2,cost,")
    page.click("#resume")
    expect(page.locator("#state")).to_have_text("running")
    page.click("#stop")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    expect(page.locator("#no-runs")).to_be_visible()

    page.goto(f"{service.url}docs")
    expect(page.get_by_text("Submit Run")).to_be_visible()


@pytest.fixture
def show_store(page, skerry_executable):
    """Return a function that runs `skerry show --web` on a store, and opens its link."""
    servers = []
    # Without DISPLAY or BROWSER, the command does not open a browser itself.
    environment = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}

    def open_dashboard(store_path):
        command = [skerry_executable, "show", store_path, "--web"]
        servers.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        )
        page.goto(servers[-1].stdout.readline().split()[-1])

    yield open_dashboard
    for server in servers:
        server.terminate()
        server.communicate()


def test_dashboard_plots_pareto_front(page, show_store, tmp_path):
    options = {"objectives": {"cost": "min", MARKUP: "max"}, "generations": 5, "workers": 0}
    result = sk.evolve(lambda x: x, sk.Reals(0, 1, 2), store=tmp_path / "run.db", **options)
    show_store(tmp_path / "run.db")
    expect(page.locator("#front-chart .scatterlayer .point")).to_have_count(len(result.front))
    expect(page.locator("#front-chart .ytitle")).to_have_text(MARKUP.strip())
    assert page.locator("main img").count() == 0


@pytest.mark.parametrize("use_optimizer", [False, True])
def test_dashboard_shows_local_store_read_only(page, show_store, tmp_path, use_optimizer):
    space = sk.Trees([np.maximum, np.minimum], ["x", "y"])
    store_path = tmp_path / "run.db"
    if use_optimizer:
        with sk.Optimizer(space, store=store_path) as optimizer:
            optimizer.tell(optimizer.ask(), 1)
    else:
        sk.minimize(lambda tree: tree(1, 2), space, generations=2, workers=0, store=store_path)
    show_store(store_path)
    expect(page.locator("#genome")).to_have_text(sk.load(store_path).best.genome)
    expect(page.locator("#tiles dd").first).to_have_text("1")
    expect(page.locator("#resume")).to_be_hidden()
    assert "token" not in page.url
