// The comparison of runs: their progress, their fronts, and a table of their results.

import { fetchJson } from "./api.js";
import { createAxisTitle, drawChart, escapeLabel, selectAxisScale } from "./charts.js";
import { getSeriesColor } from "./colors.js";
import {
  createElement,
  getElement,
  replaceChildrenIfChanged,
  setMessage,
  setVisible,
} from "./dom.js";
import { formatDuration, formatNumber, formatTime, truncateText } from "./format.js";

const MAX_RUN_COUNT = 12;
const DEFAULT_RUN_COUNT = 2;

const formatOption = ([name, value]) => `${name} = ${value}`;

// The rows of the table. Each function takes a run's status, with its `detail`.
const FORMATTERS_BY_LABEL = {
  state: ({ state }) => state,
  submitted: ({ submitted }) => formatTime(submitted),
  objective: ({ progress }) => progress && `${progress.objective} (${progress.direction})`,
  best: ({ progress }) =>
    progress && (progress.feasible ? formatNumber(progress.best) : "infeasible"),
  evaluations: ({ progress }) => formatNumber(progress?.evaluations),
  failures: ({ progress }) => formatNumber(progress?.failures),
  "running time": ({ progress }) => progress && formatDuration(progress.seconds),
  seed: ({ progress }) => progress && `${progress.seed}`,
  concurrency: ({ progress }) => formatNumber(progress?.concurrency),
  options: ({ options }) => Object.entries(options).map(formatOption).join("\n"),
  "best genome": ({ detail }) => detail.best?.text,
};

let detailsById = new Map(); // { runJson, promise }, for the compared runs only
let latestRequest = null;
let renderedKey = null;

/** Show the runs whose ids `idList` separates by commas, or hide the comparison if it is null. */
export async function renderComparison(allRuns, idList) {
  const request = (latestRequest = { allRuns, idList });
  setVisible("comparison", idList !== null);
  if (idList === null) {
    renderedKey = null;
    return;
  }
  document.title = "Comparison · skerry";
  const ids = idList ? idList.split(",") : allRuns.slice(0, DEFAULT_RUN_COUNT).map(({ id }) => id);
  const runs = [...new Set(ids)]
    .flatMap((id) => allRuns.filter((run) => run.id === id))
    .slice(0, MAX_RUN_COUNT);
  renderPicker(allRuns, runs.map(({ id }) => id));
  const key = JSON.stringify(runs);
  if (key === renderedKey) return;

  getElement("comparison").ariaBusy = "true";
  detailsById = new Map(runs.map((run) => [run.id, loadDetail(run)]));
  const details = await Promise.all([...detailsById.values()].map(({ promise }) => promise));
  if (request !== latestRequest) return;
  renderedKey = details.every(Boolean) ? key : null;
  const items = runs.map((run, position) => ({
    ...run,
    detail: details[position] ?? {},
    color: getSeriesColor(position),
  }));
  renderTable(items);
  drawProgressChart(items);
  drawFrontsChart(items);
  getElement("comparison").ariaBusy = "false";
}

function loadDetail(run) {
  const runJson = JSON.stringify(run);
  const previous = detailsById.get(run.id);
  if (previous?.runJson === runJson) return previous;
  const entry = { runJson };
  entry.promise = fetchJson(`runs/${run.id}/detail`).catch(() => (entry.runJson = null));
  return entry;
}

function renderPicker(allRuns, ids) {
  const labels = allRuns.map((run) => {
    const isCompared = ids.includes(run.id);
    const checkbox = createElement("input", {
      type: "checkbox",
      value: run.id,
      defaultChecked: isCompared,
      disabled: isCompared ? ids.length === 1 : ids.length === MAX_RUN_COUNT,
      onchange() {
        const newIds = isCompared ? ids.filter((id) => id !== run.id) : [...ids, run.id];
        location.hash = `#compare=${newIds.join(",")}`;
      },
    });
    const time = createElement("small", {}, formatTime(run.submitted));
    return createElement("label", {}, checkbox, run.name, time);
  });
  replaceChildrenIfChanged("comparison-picker", labels);
}

function renderTable(items) {
  const titles = items.map(({ id, name, color }) => {
    const link = createElement("a", { href: `#run=${id}` }, name);
    return createElement("th", { style: `border-bottom: 3px solid ${color}` }, link);
  });
  const rows = Object.entries(FORMATTERS_BY_LABEL).flatMap(([label, formatItem]) => {
    const texts = items.map(formatItem);
    const cells = texts.map((text) => createElement("td", {}, text || "–"));
    const row = createElement("tr", {}, createElement("th", {}, label), ...cells);
    return texts.some(Boolean) ? [row] : [];
  });
  const header = createElement("tr", {}, createElement("th"), ...titles);
  replaceChildrenIfChanged("comparison-table", [header, ...rows]);
}

function createTrace({ id, name, color }, x, y, mode) {
  const label = escapeLabel(truncateText(name));
  const hovertext = x.map((_, at) => `${label}: ${formatNumber(x[at])}, ${formatNumber(y[at])}`);
  const style = { line: { color, width: 2 }, marker: { color, size: 6 } };
  return { uid: id, name: label, x, y, mode, ...style, hovertext, hoverinfo: "text" };
}

function drawComparisonChart(chartId, items, traces, xaxis, yaxis) {
  const revision = JSON.stringify([items.map(({ id }) => id), xaxis.title, yaxis.title]);
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  const layout = { xaxis, yaxis, legend, showlegend: true, hovermode: "closest" };
  drawChart(chartId, revision, traces, layout);
}

function drawProgressChart(allItems) {
  const items = allItems.filter(({ detail, progress }) => detail.history && progress);
  setVisible("comparison-progress-card", items.length);
  if (!items.length) return;
  const objectives = new Set(items.map(FORMATTERS_BY_LABEL.objective));
  setMessage("comparison-warning", objectives.size > 1 && "These runs have different objectives.");
  const traces = items.map((item) => {
    const { evaluations, best } = item.detail.history;
    return createTrace(item, evaluations, best, best.length > 1 ? "lines" : "markers");
  });
  const yaxis = selectAxisScale(traces.flatMap((trace) => trace.y));
  yaxis.title = createAxisTitle([...objectives].join(", "));
  const xaxis = { title: createAxisTitle("evaluations") };
  drawComparisonChart("comparison-progress-chart", items, traces, xaxis, yaxis);
}

/** Overlay the fronts in a chosen pair of the first front's objectives. */
function drawFrontsChart(allItems) {
  const names = allItems.find(({ detail }) => detail.front)?.detail.front.names;
  setVisible("comparison-fronts-card", names);
  if (!names) return;
  const pairs = names.flatMap((x, position) => names.slice(position + 1).map((y) => [x, y]));
  const options = pairs.map(([x, y]) => createElement("option", {}, `${y} by ${x}`));
  replaceChildrenIfChanged("comparison-objective", options);
  const pair = pairs[getElement("comparison-objective").selectedIndex];
  setVisible("comparison-objective", pairs.length > 1);
  const items = allItems.filter(({ detail }) =>
    pair.every((name) => detail.front?.names.includes(name)),
  );
  const traces = items.map((item) => {
    const { names: ownNames, columns } = item.detail.front;
    return createTrace(item, ...pair.map((name) => columns[ownNames.indexOf(name)]), "markers");
  });
  const [xaxis, yaxis] = pair.map((name) => ({ title: createAxisTitle(name), showgrid: true }));
  drawComparisonChart("comparison-fronts-chart", items, traces, xaxis, yaxis);
}

function redrawComparison() {
  renderedKey = null;
  if (latestRequest) renderComparison(latestRequest.allRuns, latestRequest.idList);
}

getElement("comparison-objective").onchange = redrawComparison;
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawComparison);
