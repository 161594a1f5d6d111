// Rendering of the selected run: its header, buttons, metric tiles and panels.

import { getView, renderAnalysisViews } from "./analysis_views.js";
import { renderArchive } from "./archive_map.js";
import {
  drawDiversityChart,
  drawFitnessChart,
  drawFrontChart,
  drawGenesChart,
  drawIslandsChart,
} from "./charts.js";
import {
  createElement,
  getElement,
  replaceChildrenIfChanged,
  setMessage,
  setText,
  setTextById,
  setVisible,
} from "./dom.js";
import { openFrontPoint } from "./evaluation_table.js";
import { renderFailures } from "./failures.js";
import {
  formatCount,
  formatDuration,
  formatNumber,
  formatPercent,
  formatTime,
  joinParts,
} from "./format.js";
import { drawMigrationMap } from "./migration_map.js";

const STOP_REASON_LABELS = {
  target: "target reached",
  evaluations: "evaluation limit reached",
  generations: "generation limit reached",
  patience: "no improvement",
  seconds: "time limit reached",
  callback: "stopped by the callback",
  exhausted: "search space exhausted",
};
const QUEUED_WARNING = "The run is queued until the cluster has capacity for it.";
const INFEASIBLE_WARNING =
  "No genome satisfies the constraints. The one with the smallest violation is shown.";
const ONLY_PRUNED_MESSAGE =
  "No evaluation at the full fidelity has succeeded yet. The Evaluations tab has the pruned ones.";

export const DOWNLOAD_LABEL = "Download CSV";

export const isActive = (run) => ["queued", "running", "stopping"].includes(run.state);

/** Clear the state that `renderRun` preserves between updates of one run. */
export function resetRunView() {
  replaceChildrenIfChanged("failures", []);
  getElement("retry-failed").checked = false;
  setTextById("genome", "");
  setTextById("output", "");
  setVisible("output-card", false);
  for (const element of getElement("run").querySelectorAll("pre, #workers")) element.scrollTop = 0;
}

/** Render a selection. `run` and `detail` are the data of the latest events with those names. */
export function renderRun({ run, detail, isReadOnly, pendingActions, downloadProgress }) {
  const { progress } = run;
  renderHeader(run, isReadOnly);
  renderBanners(run, detail);
  renderButtons(run, isReadOnly, pendingActions);
  setTextById("export", downloadProgress ?? DOWNLOAD_LABEL);
  renderAnalysisViews(run);
  if (getView() !== "overview") return;
  replaceChildrenIfChanged("tiles", progress ? createMetricTiles(progress, detail) : []);
  renderArchive(run, detail.archive);
  renderFitness(run, detail.history);
  renderFront(run.id, detail.front);
  renderBestGenome(run.id, detail.best);
  renderIslands(run, detail);
  renderMigration(detail);
  renderWorkers(detail, progress);
  renderFailures(detail, progress);
}

function renderHeader(run, isReadOnly) {
  const { progress } = run;
  const titlePrefix = progress?.best == null ? "" : `${formatNumber(progress.best)} · `;
  document.title = `${titlePrefix}${run.name} · skerry`;
  setTextById("name", run.name);
  setTextById("state", run.state);
  getElement("state").className = `state ${run.state}`;
  const summaryParts = [
    run.state === "finished" && STOP_REASON_LABELS[progress?.stopped],
    progress && `seed ${progress.seed}`,
    progress && `concurrency ${progress.concurrency}`,
    !isReadOnly && `run ${run.id}`,
    formatTime(run.submitted),
  ];
  setTextById("run-summary", ` · ${joinParts(summaryParts, " · ")}`);
  setVisible("run-progress", isActive(run) && progress?.share != null);
  getElement("run-progress").firstChild.style.width = formatPercent(progress?.share ?? 0);
}

function renderBanners(run, detail) {
  const warnings = [
    run.warning,
    run.state === "queued" && QUEUED_WARNING,
    run.progress?.feasible === false && INFEASIBLE_WARNING,
  ];
  setMessage("error", run.error);
  setMessage("warning", joinParts(warnings, " "));
  setMessage("no-result", describeMissingResult(run, detail));
}

function describeMissingResult({ state, progress }, { pruned: prunedCount }) {
  if (!progress?.evaluations) return state === "running" && "No evaluation has completed yet.";
  if (prunedCount) return progress.best == null && ONLY_PRUNED_MESSAGE;
  const hasOnlyFailures = progress.best == null && progress.failures >= progress.evaluations;
  return hasOnlyFailures && "Every evaluation so far has failed, so there is no best genome.";
}

function renderButtons(run, isReadOnly, pendingActions) {
  // Resuming a finished run has an effect only with "retry failed evaluations".
  const canResume = ["stopped", "failed"].includes(run.state);
  const canRetry = run.state === "finished" && run.progress?.failures;
  const isResumeVisible = !isReadOnly && (canResume || canRetry);
  const retryCheckbox = getElement("retry-failed");
  if (!isResumeVisible) retryCheckbox.checked = false;

  setVisible("export", run.progress?.evaluations);
  setVisible("stop", !isReadOnly && ["queued", "running"].includes(run.state));
  setVisible("resume-form", isResumeVisible);
  setVisible("delete", !isReadOnly && !isActive(run));
  for (const buttonId of ["export", "stop", "resume", "delete"]) {
    getElement(buttonId).disabled = pendingActions.has(buttonId);
  }
  getElement("resume").disabled ||= !canResume && !retryCheckbox.checked;
}

function createMetricTiles(progress, { pruned: prunedCount }) {
  const bestLabel = `${progress.direction === "max" ? "highest" : "lowest"} ${progress.objective}`;
  const cacheCaption = progress.reused && `${formatNumber(progress.reused)} reused, not in CSV`;
  const costCaption = prunedCount && `the cost, with ${formatNumber(prunedCount)} pruned`;
  const countCaption = joinParts([costCaption, cacheCaption], "; ");
  const countLabel = prunedCount ? "full evaluations" : "evaluations";
  const throughput = progress.seconds ? progress.evaluations / progress.seconds : 0;
  return [
    createTile(bestLabel, formatNumber(progress.best)),
    createTile("median", formatNumber(progress.median)),
    createTile(countLabel, formatNumber(progress.evaluations), countCaption),
    createTile("generation", formatNumber(progress.generations)),
    createTile("evaluations/s", formatNumber(Number(throughput.toPrecision(3)))),
    createTile("running time", formatDuration(progress.seconds)),
  ];
}

function createTile(label, value, caption) {
  const children = [createElement("dt", {}, label), createElement("dd", {}, value)];
  if (caption) children.push(createElement("small", {}, caption));
  return createElement("div", {}, ...children);
}

function renderFitness(run, history) {
  const hasHistory = run.progress?.best != null && history;
  setVisible("fitness-card", hasHistory);
  if (hasHistory) drawFitnessChart(run.id, run.progress.objective, history);
}

function renderFront(runId, front) {
  setVisible("front-card", front);
  if (front) drawFrontChart(runId, front, openFrontPoint);
}

function renderBestGenome(runId, best) {
  setVisible("best-card", best);
  if (!best) return;
  const { whole: untruncatedText } = best;
  setTextById("genome", joinParts([best.text, best.extras], "\n\n"));
  setMessage("best-infeasible", best.infeasible && `INFEASIBLE: ${best.infeasible}`);
  setMessage("best-samples", best.samples && `samples: ${best.samples}`);
  setVisible("copy", navigator.clipboard && untruncatedText);
  getElement("copy").onclick = () => navigator.clipboard.writeText(untruncatedText);
  setVisible("genes-chart", best.genes);
  if (best.genes) drawGenesChart(runId, best.genes);
}

function renderIslands({ id: runId, progress }, { samples = [], islands: islandCount = 1 }) {
  const hasSamples = samples.length > 0;
  setVisible("islands-card", hasSamples && islandCount > 1);
  if (hasSamples && islandCount > 1) drawIslandsChart(runId, progress?.objective ?? "", samples);
  setVisible("diversity-card", hasSamples);
  if (hasSamples) drawDiversityChart(runId, samples);
  const sampledCount = samples[0]?.best.length;
  const label =
    sampledCount < islandCount ? `first ${sampledCount} of ${islandCount} islands shown` : "";
  for (const element of document.querySelectorAll(".island-limit")) setText(element, label);
}

function renderMigration({ samples = [], migration }) {
  const hasMigration = migration && samples.length > 0;
  setVisible("migration-card", hasMigration);
  if (!hasMigration) return;
  const { generation, every: interval, migrants, routes } = migration;
  drawMigrationMap(samples[0].best.length, routes);
  setTextById("migration-count", `${formatNumber(generation / interval)} so far`);
  setTextById(
    "migration-text",
    `${formatCount(migrants, "migrant")} every ${formatCount(interval, "generation")}. ` +
      "A highlighted arrow improved its target's best fitness in the latest migration.",
  );
}

function renderWorkers({ workers = [], workers_lost: lostCount }, progress) {
  setVisible("workers-card", workers.length);
  if (!workers.length) return;
  const labels = [
    progress?.utilisation != null && `${formatPercent(progress.utilisation)} utilization`,
    lostCount && `${lostCount} lost`,
    progress?.workers > workers.length && `first ${workers.length} of ${progress.workers} shown`,
  ];
  setTextById("workers-text", joinParts(labels, ", "));
  const workersByNode = Map.groupBy(workers, (worker) => worker.node);
  const rows = [...workersByNode].map(([node, nodeWorkers]) => createNodeRow(node, nodeWorkers));
  replaceChildrenIfChanged("workers", rows);
}

function createNodeRow(node, workers) {
  const cells = workers.map((worker) => {
    const percent = formatPercent(worker.utilisation);
    const title = `${worker.name}: ${percent} utilization`;
    return createElement("span", { title, style: `--utilization: ${percent}` });
  });
  const meanUtilization =
    workers.reduce((sum, worker) => sum + worker.utilisation, 0) / workers.length;
  const summary = `${formatCount(workers.length, "worker")}, ${formatPercent(meanUtilization)}`;
  return createElement(
    "div",
    {},
    createElement("p", {}, node || "coordinator process", createElement("small", {}, summary)),
    createElement("div", { className: "worker-cells" }, ...cells),
  );
}
