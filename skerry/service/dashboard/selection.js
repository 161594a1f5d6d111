// The selected run. Its state is in one object that is replaced with the selection, and every
// response is applied to the object that requested it, so none can reach another run's view.

import { resetAnalysisViews } from "./analysis_views.js";
import { fetchText, streamEvents } from "./api.js";
import { containsTextSelection, getElement, setMessage, setText, setVisible } from "./dom.js";
import { isActive, renderRun, resetRunView } from "./run_view.js";

const SCROLL_TOLERANCE_PX = 4;

export let selection = null;
// The notice of an action that completes after a change of selection is retained for its run.
const noticesByRunId = new Map();

function createSelection(run, isReadOnly) {
  return {
    id: run.id,
    run,
    detail: {},
    isReadOnly,
    pendingActions: new Set(), // ids of the buttons whose requests are in flight
    downloadProgress: null, // the label of the download button while it is pending
    streamController: null,
    streamedRunJson: null,
    latestOutputRequestId: 0,
    renderedOutputRequestId: 0,
  };
}

/** Select an item of the run list, or nothing if `run` is undefined. Each poll calls this. */
export function selectRun(run, isReadOnly) {
  if (selection?.id !== run?.id) {
    selection?.streamController?.abort();
    noticesByRunId.delete(selection?.id);
    selection = run ? createSelection(run, isReadOnly) : null;
    resetRunView();
    resetAnalysisViews(run?.id);
    setVisible("run", run);
    renderSelection();
  }
  if (!run || document.hidden) return;
  // A stream ends with its run or with the service. The run list shows when to open another.
  const isOutdated = isActive(run) || JSON.stringify(run) !== selection.streamedRunJson;
  if (isOutdated && !selection.streamController) followEvents(selection);
  else if (isActive(run)) loadOutput(selection);
}

export function setNotice(runId, text) {
  noticesByRunId.set(runId, text);
  renderSelection();
}

export function renderSelection() {
  setMessage("notice", noticesByRunId.get(selection?.id));
  if (selection) renderRun(selection);
  else document.title = "skerry";
}

/** Apply a run's server-sent events to the selection object `target`, until the stream ends. */
async function followEvents(target) {
  target.streamController = new AbortController();
  const { signal } = target.streamController;
  try {
    for await (const [name, data] of streamEvents(`runs/${target.id}/events?detail=true`, signal)) {
      if (signal.aborted) return;
      if (name === "detail") target.detail = data;
      else if (name === "run") applyRunEvent(target, data);
    }
  } catch (error) {
    if (!signal.aborted) console.warn(error);
  } finally {
    target.streamController = null;
  }
}

function applyRunEvent(target, run) {
  const wasResumed = isActive(run) && !isActive(target.run);
  if (wasResumed) noticesByRunId.delete(target.id);
  if (run.state !== target.run.state) dispatchEvent(new Event("runstatechange"));
  target.run = run;
  target.streamedRunJson = JSON.stringify(run);
  renderSelection();
  loadOutput(target);
}

async function loadOutput(target) {
  const requestId = ++target.latestOutputRequestId;
  const text = await fetchText(`runs/${target.id}/output`).catch(() => null);
  if (text === null || target !== selection || requestId < target.renderedOutputRequestId) return;
  target.renderedOutputRequestId = requestId;
  const output = getElement("output");
  // Appending preserves a text selection, but dropping the first lines of a long log does not.
  if (!text.startsWith(output.textContent) && containsTextSelection(output)) return;
  const isScrolledToEnd =
    output.scrollTop + output.clientHeight >= output.scrollHeight - SCROLL_TOLERANCE_PX;
  setText(output, text);
  setVisible("output-card", text);
  if (isScrolledToEnd) output.scrollTop = output.scrollHeight;
}

// Browsers allow six HTTP/1.1 connections per origin, so the streams of hidden tabs would block a
// seventh tab.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) selection?.streamController?.abort();
});
getElement("retry-failed").onchange = renderSelection;
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", renderSelection);
