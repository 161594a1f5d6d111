// The entry point. It polls the run list, and selects the run that the URL fragment names.

import { bindActions } from "./actions.js";
import { fetchJson } from "./api.js";
import { renderComparison } from "./comparison.js";
import {
  createElement,
  getElement,
  setChildren,
  setMessage,
  setText,
  setTextById,
  setVisible,
} from "./dom.js";
import { formatCount, formatDuration, formatNumber, formatPercent, formatTime } from "./format.js";
import { parseFragment } from "./fragment.js";
import { renderSelection, selectRun, selection } from "./selection.js";
import { dismissTokenError, getTokenError, proposeToken, verifyProposedToken } from "./token.js";

const POLL_INTERVAL_MS = 2000;

let isReadOnly = false; // true for a local store, which has no cluster and no control routes
let runs = [];
let latestRefreshId = 0;

/** Propose the token in the URL fragment, which no browser sends to a server, and remove it. */
function consumeLinkToken() {
  const fragment = parseFragment();
  if (!fragment.has("token")) return;
  proposeToken(fragment.get("token"), "the token in this link");
  fragment.delete("token");
  history.replaceState(null, "", `#${fragment}`);
}

async function refreshPage() {
  const refreshId = ++latestRefreshId;
  consumeLinkToken();
  let latestRuns = [];
  let requestError = null;
  try {
    await verifyProposedToken();
    latestRuns = await fetchJson("runs");
  } catch (error) {
    requestError = error;
  }
  if (!requestError && !isReadOnly) await refreshCluster();
  if (refreshId !== latestRefreshId) return; // a later refresh has started

  const isSignedOut = requestError?.status === 401;
  const isOffline = requestError && !isSignedOut;
  setVisible("sign-in", isSignedOut);
  setVisible("offline", isOffline);
  if (isOffline) return;
  setMessage("token-error", getTokenError(isSignedOut));
  runs = latestRuns;
  renderRuns();
  if (isSignedOut) {
    for (const id of ["no-runs", "run-not-found", "cluster"]) setVisible(id, false);
  }
}

async function refreshCluster() {
  await fetchJson("cluster").then(renderCluster, (error) => {
    if (error.status === 404) isReadOnly = true;
  });
}

/** Select the run in the URL fragment, or else the current or newest one, and update the list. */
function renderRuns() {
  const requestedId = parseFragment().get("run");
  const findRun = (id) => runs.find((run) => run.id === id);
  const comparedIds = runs.length ? parseFragment().get("compare") : null;
  const isComparing = comparedIds !== null;
  const defaultRun = isComparing ? undefined : (findRun(selection?.id) ?? runs[0]);
  const selectedRun = requestedId && !isComparing ? findRun(requestedId) : defaultRun;

  const runList = getElement("runs");
  const linksByHash = new Map([...runList.children].map((link) => [link.hash, link]));
  const links = runs.map((run) => {
    const link = linksByHash.get(`#run=${run.id}`) ?? createRunLink(run);
    updateRunLink(link, run, run === selectedRun);
    return link;
  });
  setChildren(runList, links);
  if (selectedRun?.id !== selection?.id) {
    runList.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  }
  setVisible("no-runs", !runs.length && !requestedId);
  setVisible("run-not-found", !selectedRun && requestedId && !isComparing);
  setVisible("compare", runs.length > 1);
  getElement("compare").ariaCurrent = String(isComparing);
  selectRun(selectedRun, isReadOnly);
  renderComparison(runs, comparedIds).catch(reportError);
}

function createRunLink(run) {
  const title = createElement("b", {}, run.name);
  const infeasibleMark = createElement("span", { className: "infeasible" }, " · infeasible");
  const labels = [createElement("span"), createElement("span"), infeasibleMark];
  const subtitles = [createElement("small", {}, ...labels), createElement("small")];
  return createElement("a", { href: `#run=${run.id}` }, title, ...subtitles);
}

/** Update in place: replacing a link would drop its keyboard focus, or a click in progress. */
function updateRunLink(link, run, isSelected) {
  const [, statusLine, timeLine] = link.children;
  const [stateLabel, fitnessLabel, infeasibleMark] = statusLine.children;
  link.ariaCurrent = String(isSelected);
  stateLabel.className = `state ${run.state}`;
  setText(stateLabel, run.state);
  setText(fitnessLabel, run.progress?.best == null ? "" : ` · ${formatNumber(run.progress.best)}`);
  infeasibleMark.hidden = run.progress?.feasible !== false;
  const duration = run.progress ? ` · ${formatDuration(run.progress.seconds)}` : "";
  setText(timeLine, `${formatTime(run.submitted)}${duration}`);
}

function renderCluster({ connected, error, nodes, cpus, cpus_taken: allocatedCpus }) {
  setVisible("cluster", true);
  getElement("cluster-bar").style.width = formatPercent(allocatedCpus / (cpus || 1));
  const cpuUsage = `${formatNumber(allocatedCpus)} of ${formatCount(cpus, "CPU")}`;
  const summary = `${cpuUsage} allocated, on ${formatCount(nodes, "node")}`;
  setTextById("cluster-text", connected ? summary : `Waiting for Ray. ${error ?? ""}`);
}

async function pollRuns() {
  await refreshPage().catch(reportError);
  setTimeout(pollRuns, POLL_INTERVAL_MS);
}

bindActions(refreshPage);
getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const tokenInput = getElement("token");
  proposeToken(tokenInput.value, "the token that you entered");
  tokenInput.value = "";
  refreshPage();
};
addEventListener("hashchange", () => {
  dismissTokenError();
  // Switch before the service responds, so that the buttons act on the run that was clicked.
  const requestedId = parseFragment().get("run");
  if (parseFragment().has("compare") || runs.some((run) => run.id === requestedId)) renderRuns();
  if (selection) renderSelection(); // the view may have changed
  refreshPage();
});
addEventListener("runstatechange", refreshPage); // keeps the list consistent with the selected run
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refreshPage();
});
pollRuns();
