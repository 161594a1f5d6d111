"""The time until the dashboard shows each view of a run with 100,000 evaluations, in Chromium."""

import collections
import contextlib
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

import skerry as sk
from benchmarks.report import Measurement

EVALUATION_COUNT = 100_000
REPETITION_COUNT = 3
REQUEST_INTERVAL_SECONDS = 0.1
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

SPACE = {
    "topology": sk.Choice(["cascode", "folded", "telescopic"]),
    "stages": sk.Integer(1, 4),
    "current": sk.Real(1e-6, 1e-2, log=True),
    "supply": sk.Real(0.8, 3.3),
    "fold_ratio": sk.Real(0.1, 2, active_if={"topology": "folded"}),
    **{f"width{index}": sk.Real(0, 1) for index in range(5)},
}

# Each action is JavaScript, in the order of a session.
ACTIONS = {
    "table and front": "click('[data-view=evaluations]')",
    "next page of the table": "click('#next-page')",
    "sort the table": "click('#table-head th:nth-child(3) button')",
    "filter the table and the front": "change('[aria-label=\"Filter supply\"]', '1..3')",
    "other objective on an axis": "change('#objectives-x', 'area')",
    "select a point": "clickPoint('objectives-chart')",
    "importances, one parameter, parallel coordinates": "click('[data-view=parameters]')",
    "other parameter": "change('#slice-x', 'current')",
    "timeline": "click('[data-view=timeline]')",
    "zoom into the timeline": "zoom('timeline-chart', 5, 6)",
    "failure groups": "click('[data-view=failures]')",
    "overview": "click('[data-view=overview]')",
    "comparison of two runs": "click('#compare')",
    "table of a run that is not yet read": "(location.hash = '#run=local1&view=evaluations')",
    "then its best evaluations": "click('[data-view=overview]')",
    "then its importances": "click('[data-view=parameters]')",
}

# Runs an action, and returns the seconds until the frame after the last response is painted.
TIMER_SCRIPT = """async () => {
  const find = (selector) => document.querySelector(selector);
  const click = (selector) => find(selector).click();
  const change = (selector, value) => Object.assign(find(selector), { value }).onchange();
  const clickPoint = (id) => {
    const { customdata } = find(`#${id}`).data.find(({ name }) => name === "Pareto front");
    find(`#${id}`).emit("plotly_click", { points: [{ customdata: customdata.at(-1) }] });
  };
  const zoom = (id, start, end) =>
    Plotly.relayout(id, { "xaxis.range[0]": start, "xaxis.range[1]": end });
  const waitForFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const startTime = performance.now();
  await ACTION;
  await waitForFrame();
  do await waitForFrame();
  while (find("article[aria-busy=true]:not([hidden])"));
  await waitForFrame();
  if (find(".banner.error:not([hidden])")) throw new Error(find("#analysis-error").textContent);
  return (performance.now() - startTime) / 1000;
}"""


def evaluate_design(design: dict) -> dict[str, float]:
    time.sleep(0.001)  # faster evaluations are not stored individually
    if design["supply"] > 3.1:
        raise ValueError(f"breakdown at {design['supply']:.2f} V")
    if design["topology"] == "telescopic" and design["supply"] < 1:
        raise RuntimeError("no operating point")
    widths = [design[f"width{index}"] for index in range(5)]
    mismatch = sum((width - 0.4) ** 2 for width in widths) + design.get("fold_ratio", 1) / 10
    gain = 20 * design["stages"] + 4 * math.log10(design["current"]) + 5 * design["supply"]
    return {
        "gain": gain - 10 * mismatch,
        "power": design["current"] * design["supply"] * design["stages"],
        "area": design["stages"] * (1 + sum(widths)),
        "offset": mismatch,
    }


def write_store(path: Path) -> None:
    sk.evolve(
        evaluate_design,
        SPACE,
        objectives={"gain": "max", "power": "min", "area": "min"},
        constraints={"offset": {"max": 0.8}},
        population=400,
        evaluations=round(1.1 * EVALUATION_COUNT),  # a cache hit has no row
        workers=8,
        resources={"cpus": 0.125},
        store=path,
        seed=0,
        progress=False,
    )


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        store_path = Path(directory, "run.db")
        write_store(store_path)
        yield from measure_store(store_path)


def measure_store(store_path: Path) -> Iterator[Measurement]:
    """Time a session in a new server, several times, so that no response comes from a cache."""
    samples_by_label = collections.defaultdict(list)
    latencies: list[float] = []
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        copy_path = shutil.copy(store_path, Path(directory, "copy.db"))
        executable = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        for _ in range(REPETITION_COUNT):
            with (
                _serve_stores(store_path, copy_path) as (link, process),
                browser.new_page(viewport={"width": 1400, "height": 1000}) as page,
                _sample_latency(link, latencies),
            ):
                cpu_seconds = _read_cpu_seconds()
                for label, seconds in _time_session(page, link):
                    cpu_start, cpu_seconds = cpu_seconds, _read_cpu_seconds()
                    samples_by_label[label].append((seconds, cpu_seconds - cpu_start))
                memory_bytes = sum(child.memory_info().rss for child in process.children())

    for label, samples in samples_by_label.items():
        median, cpu_median = map(statistics.median, zip(*samples, strict=True))
        detail = f"median of {len(samples)}; {cpu_median:.2f} s of CPU time"
        target = 1 if label in ACTIONS else None  # the others include the start of the server
        yield Measurement(f"dashboard: {label}", median, unit="s", detail=detail, max_target=target)
    yield Measurement(
        "dashboard: latency of other requests, 95th percentile",
        1000 * statistics.quantiles(latencies, n=20)[-1],
        unit="ms",
        detail=f"{len(latencies):,} requests; maximum {1000 * max(latencies):.0f} ms",
        max_target=100,
    )
    yield Measurement(
        "dashboard: memory of the analysis process with two runs",
        memory_bytes / 1e6,
        unit="MB",
        detail=f"{len(sk.export(store_path)):,} rows each",
    )


def _time_session(page: Page, link: str) -> Iterator[tuple[str, float]]:
    """Perform each step when its item is requested, and yield its label and its seconds."""
    start_time = time.perf_counter()
    page.goto(link)
    page.wait_for_selector("#front-chart .point")
    yield "page load, as the server starts", time.perf_counter() - start_time
    start_time = time.perf_counter()
    page.wait_for_selector("#top-body tr")
    yield "then the best evaluations", time.perf_counter() - start_time
    start_time = time.perf_counter()
    url, _, token = link.partition("#token=")
    # Without this wait, their CPU time would count for the next steps.
    page.request.get(
        f"{url}api/runs/local/analysis/importances",
        headers={"Authorization": f"Bearer {token}"},
        fail_on_status_code=True,
    )
    yield "then the importances, in the background", time.perf_counter() - start_time
    for label, action in ACTIONS.items():
        yield label, page.evaluate(TIMER_SCRIPT.replace("ACTION", action))


def _read_cpu_seconds() -> float:
    """Return the CPU time of the server and the browser, which other load does not inflate."""
    seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


@contextlib.contextmanager
def _serve_stores(path: Path, other_path: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "skerry", "show", str(path), "--web"]
    command += ["--compare", str(other_path)]
    environment = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}  # so that no browser opens
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


@contextlib.contextmanager
def _sample_latency(link: str, latencies: list[float]) -> Iterator[None]:
    """Append the latencies of requests for the run list to `latencies`, until the block ends."""
    is_done = threading.Event()

    def send_requests(client: sk.Client) -> None:
        while not is_done.wait(REQUEST_INTERVAL_SECONDS):
            start_time = time.perf_counter()
            client.runs()
            latencies.append(time.perf_counter() - start_time)

    with sk.Client(link) as client:
        client.runs()  # waits until the server has started
        thread = threading.Thread(target=send_requests, args=(client,))
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()
