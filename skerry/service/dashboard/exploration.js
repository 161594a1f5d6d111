// The user's choices in the panels that query a run's evaluations. Linked panels share them.

import { formatNumber } from "./format.js";
import { formatViewFragment } from "./fragment.js";

export const METADATA_ROLES = ["seconds", "worker", "finished", "metadata"];

export let exploration = null;

export function resetExploration(runId) {
  exploration = {
    runId,
    columns: [],
    isChronological: true, // whether a row's index is its position in the order of completion
    filters: new Map(), // conditions by column name
    sort: null, // a column name, or null for the best first
    isDescending: false,
    offset: 0,
    anchorIndex: null, // an evaluation whose page the table shows, in place of `offset`
    selectedIndex: null,
    selectedRow: null, // its values by column name, once they have arrived
    columnNamesByAxis: {}, // by the id of a select element
    timeRange: null,
  };
}

export function updateExploration(changes) {
  Object.assign(exploration, changes);
  dispatchEvent(new Event("explorationchange"));
}

/** Select an evaluation in a chart, and turn the table to its page. */
export const selectEvaluation = (index) =>
  updateExploration({ selectedIndex: index, anchorIndex: index });

export const setFilters = (filters) => updateExploration({ filters, offset: 0, anchorIndex: null });

/** Open the table of evaluations with `filters`, and optionally select one. */
export function openEvaluations(filters, index = null) {
  Object.assign(exploration, { filters, offset: 0, selectedIndex: index, anchorIndex: index });
  location.hash = formatViewFragment(exploration.runId, "evaluations");
}

export const listColumns = (...roles) =>
  exploration.columns.filter((column) => roles.includes(column.role));

export const describeRow = (index) =>
  `${exploration.isChronological ? "Evaluation" : "Row"} ${formatNumber(index)}`;

export const findColumn = (name) => exploration.columns.find((column) => column.name === name);

/** Return the path of a query. A parameter that is null or undefined is omitted. */
export function formatQuery(name, parameters = {}) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null);
  return `runs/${exploration.runId}/analysis/${name}?${new URLSearchParams(entries)}`;
}

/** Return the value of the query parameter `filters`. */
export function serializeFilters(filters = exploration.filters) {
  const entries = [...filters].filter(([name]) => findColumn(name));
  return entries.length ? JSON.stringify(Object.fromEntries(entries)) : null;
}
