"""The heat map of a quality-diversity run, in Chromium."""

import pytest
from playwright.sync_api import expect

import skerry as sk


@pytest.mark.usefixtures("speed_up_dashboard")
def test_archive_card_draws_the_selected_pair_of_descriptors(page, static_service, tmp_path):
    algorithm = sk.MAPElites({"u": (0, 3, 3), "v": (0, 2, 2), "<b>w": (0, 2, 2)})
    rows = [{"fitness": 5, "u": 0, "v": 0, "<b>w": 1}, {"fitness": 2, "u": 2, "v": 1, "<b>w": 1}]
    options = {"evaluations": 16, "seed": 1, "workers": 0, "store": tmp_path / "run.db"}
    sk.minimize(lambda bits: rows[int(bits[0])], sk.Bits(1), algorithm=algorithm, **options)
    static_service.add_stored_run("elites", tmp_path / "run.db")
    page.goto(static_service.link)
    expect(page.locator("#archive-text")).to_have_text(
        "2 of 12 cells (17%), QD score 3 from a baseline of 5"
    )

    page.evaluate(
        "() => { Plotly.react = (id, [trace], layout) => (window[id] = [trace, layout]) }"
    )
    page.select_option("#archive-axes", "u × <b>w")  # noqa: RUF001
    trace, layout = page.evaluate("window['archive-chart']")
    assert trace["z"] == [[None, None, None], [5, None, 2]]
    assert layout["yaxis"]["title"]["text"] == "&lt;b&gt;w"
