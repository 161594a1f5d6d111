// The tabs of a run, and the loading of the panels that query its evaluations.
//
// A panel has the `cardId` of its element, `getQuery()`, which returns the path of its data or null
// if it does not apply, and `render(data)`. It is rendered again if `getRenderState()` changes,
// and loaded again if the run does, unless it `isConstant`. Only the current view is loaded.

import { fetchText } from "./api.js";
import { getElement, setMessage, setVisible } from "./dom.js";
import { detailsPanel } from "./evaluation_details.js";
import { renderFilterBar, tablePanel, topPanel } from "./evaluation_table.js";
import { exploration, formatQuery, resetExploration } from "./exploration.js";
import { failureGroupsPanel } from "./failure_groups.js";
import { formatViewFragment, parseFragment } from "./fragment.js";
import { importancesPanel } from "./importances.js";
import { parallelPanel } from "./parallel_coordinates.js";
import { objectivesPanel, slicePanel } from "./scatter_charts.js";
import { timelinePanel } from "./timeline.js";

const MIN_RELOAD_INTERVAL_MS = 2000;
const PANELS_BY_VIEW = new Map([
  ["overview", [topPanel]],
  ["evaluations", [detailsPanel, tablePanel, objectivesPanel]],
  ["parameters", [detailsPanel, importancesPanel, slicePanel, parallelPanel]],
  ["timeline", [detailsPanel, timelinePanel]],
  ["failures", [failureGroupsPanel]],
]);
const ALL_PANELS = new Set([...PANELS_BY_VIEW.values()].flat());

let cache = null; // replaced with the selected run, so that a late response cannot reach another

export function getView() {
  const view = parseFragment().get("view");
  return PANELS_BY_VIEW.has(view) ? view : "overview";
}

export function resetAnalysisViews(runId) {
  resetExploration(runId);
  clearTimeout(cache?.reloadTimer);
  cache = {
    run: null,
    runJson: null, // the run's status when `summary` was requested
    summary: null, // the response of the query `columns`
    summaryError: null,
    isLoadingSummary: false,
    reloadTimer: null,
    responsesByPanel: new Map(),
  };
  for (const panel of ALL_PANELS) setVisible(panel.cardId, false);
  for (const tab of getElement("tabs").children) {
    tab.href = formatViewFragment(runId, tab.dataset.view);
  }
}

/** Show the current view of `run`, and reload its panels if the run has changed. */
export function renderAnalysisViews(run) {
  cache.run = run;
  const view = getView();
  for (const tab of getElement("tabs").children) {
    tab.ariaCurrent = String(tab.dataset.view === view);
    setVisible(`${tab.dataset.view}-view`, tab.dataset.view === view);
  }
  const detailsSlot = getElement(`${view}-view`).querySelector(".details-slot");
  const detailsCard = getElement(detailsPanel.cardId);
  if (detailsSlot && detailsCard.parentElement !== detailsSlot) detailsSlot.append(detailsCard);
  reloadSummary(cache);
  updatePanels();
}

/** Draw the current view again from the loaded data, as after a change of size or theme. */
function redrawPanels() {
  for (const response of cache?.responsesByPanel.values() ?? []) response.renderedKey = null;
  if (cache?.run) updatePanels();
}

async function reloadSummary(target) {
  const { run, responsesByPanel } = target;
  const runJson = JSON.stringify([run.state, run.progress]);
  const mustWait = target.isLoadingSummary || target.reloadTimer !== null;
  if (mustWait || runJson === target.runJson || !run.progress?.evaluations) return;
  Object.assign(target, { runJson, isLoadingSummary: true, summaryError: null });
  try {
    target.summary = JSON.parse(await fetchText(formatQuery("columns")));
    for (const [panel, response] of responsesByPanel) response.isOutdated = !panel.isConstant;
  } catch (error) {
    target.summaryError = error.message;
    if (error.status !== 409) target.runJson = null; // the failure may be temporary
  }
  target.isLoadingSummary = false;
  if (target !== cache) return;
  target.reloadTimer = setTimeout(() => {
    target.reloadTimer = null;
    if (!document.hidden) reloadSummary(target);
  }, MIN_RELOAD_INTERVAL_MS);
  exploration.columns = target.summary?.columns ?? [];
  exploration.isChronological = !target.summary?.notice;
  updatePanels();
}

function updatePanels() {
  const view = getView();
  const { summary, summaryError, isLoadingSummary, responsesByPanel } = cache;
  const hasRows = summary?.row_count > 0;
  const panels = hasRows ? PANELS_BY_VIEW.get(view) : [];
  for (const panel of panels) updatePanel(panel);
  renderFilterBar(hasRows && ["evaluations", "parameters"].includes(view));

  const responses = panels.map((panel) => responsesByPanel.get(panel)).filter(Boolean);
  const isFirstLoad = !summary && isLoadingSummary;
  const isBusy = isFirstLoad || responses.some((response) => response.isQueryNew);
  getElement("run").ariaBusy = String(isBusy);
  const status = isFirstLoad ? "Reading the evaluations…" : "No evaluation has been stored yet.";
  const message = summaryError ?? (hasRows ? summary.notice : status);
  setMessage("analysis-notice", view !== "overview" && message);
  const error = responses.find((response) => response.error)?.error;
  setMessage("analysis-error", view !== "overview" && error);
}

function updatePanel(panel) {
  const query = panel.getQuery();
  const { responsesByPanel } = cache;
  if (query === null) {
    responsesByPanel.delete(panel);
    setVisible(panel.cardId, false);
    return;
  }
  if (!responsesByPanel.has(panel)) responsesByPanel.set(panel, {});
  const response = responsesByPanel.get(panel);
  const isQueryChanged = query !== response.query;
  // One request per panel is in flight, so that fast input does not queue work in the service.
  if (isQueryChanged) response.isQueryNew = true;
  if (!response.isLoading && (isQueryChanged || response.isOutdated)) {
    loadPanel(cache, response, query);
  }
  if (!response.json || response.isQueryNew) return;
  const key = JSON.stringify([getView(), panel.getRenderState?.()]) + response.json;
  if (key === response.renderedKey) return;
  response.renderedKey = key;
  setVisible(panel.cardId, true);
  panel.render(JSON.parse(response.json));
}

async function loadPanel(target, response, query) {
  Object.assign(response, { query, isLoading: true, isOutdated: false });
  try {
    Object.assign(response, { json: await fetchText(query), error: null });
  } catch (error) {
    response.error = error.message;
    const isTemporary = !error.status || error.status === 503;
    if (isTemporary) setTimeout(retryPanel, MIN_RELOAD_INTERVAL_MS, target, response);
  }
  Object.assign(response, { isLoading: false, isQueryNew: false });
  if (target === cache) updatePanels();
}

function retryPanel(target, response) {
  response.isOutdated = true;
  if (target === cache) updatePanels();
}

addEventListener("explorationchange", updatePanels);
addEventListener("resize", redrawPanels);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawPanels);
