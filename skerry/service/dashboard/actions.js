// The buttons that act on the selected run.

import { sendRequest } from "./api.js";
import { createElement, getElement, setTextById } from "./dom.js";
import { formatPercent } from "./format.js";
import { parseFragment } from "./fragment.js";
import { DOWNLOAD_LABEL } from "./run_view.js";
import { selection, setNotice } from "./selection.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

// By button id. Each function takes a run id, and may return a notice for that run.
const ACTIONS = { stop: stopRun, resume: resumeRun, delete: deleteRun, export: downloadCsv };

/** Attach the click handlers. A button stays disabled until `onCompleted` has resolved. */
export function bindActions(onCompleted) {
  for (const [buttonId, action] of Object.entries(ACTIONS)) {
    getElement(buttonId).onclick = async () => {
      const { id: runId, pendingActions } = selection;
      pendingActions.add(buttonId);
      setNotice(runId, null);
      const notice = await action(runId).catch((error) => error.message);
      await onCompleted();
      pendingActions.delete(buttonId);
      setNotice(runId, notice);
    };
  }
}

async function stopRun(runId) {
  await sendRequest(`runs/${runId}/stop`, { method: "POST" });
}

async function resumeRun(runId) {
  const retryCheckbox = getElement("retry-failed");
  await sendRequest(`runs/${runId}/resume`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(retryCheckbox.checked ? { retry_failed: true } : {}),
  });
  if (selection?.id === runId) retryCheckbox.checked = false;
}

async function deleteRun(runId) {
  if (!confirm("Permanently delete this run, with its store and files?")) return;
  await sendRequest(`runs/${runId}`, { method: "DELETE" });
  if (parseFragment().get("run") === runId) location.hash = "";
}

async function downloadCsv(runId) {
  const target = selection;
  const showProgress = (text) => {
    if (text === target.downloadProgress) return;
    target.downloadProgress = text;
    if (target === selection) setTextById("export", text ?? DOWNLOAD_LABEL);
  };
  try {
    showProgress("Preparing CSV…");
    const response = await sendRequest(`runs/${runId}/evaluations`);
    const objectUrl = URL.createObjectURL(await readBody(response, showProgress));
    createElement("a", { href: objectUrl, download: `${runId}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
    return response.headers.get("Skerry-Notice");
  } finally {
    showProgress(null);
  }
}

/** Return the body as a blob, and pass a description of the progress to `showProgress`. */
async function readBody({ body, headers }, showProgress) {
  // Behind a proxy that compresses the response, its decoded size is unknown.
  const totalBytes = headers.has("Content-Encoding") ? 0 : Number(headers.get("Content-Length"));
  const formatMegabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
  const reader = body.getReader();
  const chunks = [];
  let receivedBytes = 0;
  while (true) {
    const amount = totalBytes
      ? `${formatPercent(receivedBytes / totalBytes)} of ${formatMegabytes(totalBytes)}`
      : formatMegabytes(receivedBytes);
    showProgress(`Downloading ${amount}`);
    const { done, value } = await reader.read();
    if (done) return new Blob(chunks, { type: "text/csv" });
    chunks.push(value);
    receivedBytes += value.length;
  }
}
