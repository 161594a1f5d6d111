// The failures panel.

import {
  createElement,
  getElement,
  setChildren,
  setMessage,
  setText,
  setTextById,
  setVisible,
} from "./dom.js";
import { formatNumber, joinParts } from "./format.js";

const RETRY_CAPTION =
  "A failure that a resume evaluated again is no longer counted, but keeps its row in the CSV.";

const failureList = getElement("failures");
let latestCauses = [];
let inheritedCauses = []; // those from before the last resume

// As in the metrics recorder, causes that differ only in numbers have the same signature.
const getSignature = (cause) => cause.replace(/[-\d.]+/g, "");
const getCause = (entry) => entry.lastChild.textContent;

export function renderFailures(detail, progress) {
  const {
    failures = [],
    failure_counts: counts = {},
    inherited_failures: isInherited = [],
  } = detail;
  const countLabels = Object.entries(counts).map(
    ([status, count]) => `${formatNumber(count)} ${status}`,
  );
  setVisible("failures-card", failures.length || countLabels.length);
  setTextById("failure-counts", countLabels.join(", "));
  latestCauses = failures;
  inheritedCauses = failures.filter((_, index) => isInherited[index]);
  const captions = [
    progress?.reused && describeCacheHits(progress),
    inheritedCauses.length && RETRY_CAPTION,
  ];
  setMessage("failure-caption", joinParts(captions, " "));
  renderFailureList();
}

function describeCacheHits({ reused, evaluations }) {
  return (
    `These counts include cache hits: ${formatNumber(reused)} of ${formatNumber(evaluations)} ` +
    "evaluations were reused, and a genome that failed counts again each time its result is " +
    "reused. The CSV has one row per executed evaluation and none for a cache hit, so it can " +
    "list fewer failures."
  );
}

/**
 * Update the list in place. Entries never move, and an expanded entry keeps its text even after
 * the run has replaced that cause.
 */
function renderFailureList() {
  const unmatchedEntries = new Set(failureList.children);
  const takeEntry = (isMatch) => {
    const entry = [...unmatchedEntries].find(isMatch);
    unmatchedEntries.delete(entry);
    return entry;
  };
  const newCauses = latestCauses.filter(
    (cause) => !takeEntry((entry) => getCause(entry) === cause),
  );
  const newEntries = [];
  for (const cause of newCauses) {
    const signature = getSignature(cause);
    let entry = takeEntry((other) => !other.open && getSignature(getCause(other)) === signature);
    if (!entry) {
      entry = createEntry();
      newEntries.push(entry);
    }
    setText(entry.firstChild, cause.trimEnd().split("\n").at(-1));
    setText(entry.lastChild, cause);
  }
  const retainedEntries = [...failureList.children].filter(
    (entry) => entry.open || !unmatchedEntries.has(entry),
  );
  setChildren(failureList, [...newEntries, ...retainedEntries]);
  for (const entry of failureList.children) {
    entry.classList.toggle("inherited", inheritedCauses.includes(getCause(entry)));
  }
}

function createEntry() {
  const children = [createElement("summary"), createElement("pre")];
  return createElement("details", { ontoggle: renderFailureList }, ...children);
}
