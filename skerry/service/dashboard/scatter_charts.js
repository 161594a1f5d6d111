// The scatter plots of evaluations: the objectives, with the Pareto front, and one parameter.

import { createAxisTitle, drawChart, escapeLabel, setChartHandler } from "./charts.js";
import { getColorScale, getThemeColor } from "./colors.js";
import { offerColumns } from "./column_select.js";
import { setTextById } from "./dom.js";
import {
  describeRow,
  exploration,
  findColumn,
  formatQuery,
  listColumns,
  selectEvaluation,
  serializeFilters,
} from "./exploration.js";
import { formatCell, formatCount, formatNumber, joinParts, truncateText } from "./format.js";

const MAX_TICK_LABEL_LENGTH = 18;
const MAX_TICK_LABEL_COUNT = 30;
const JITTER_WIDTH = 0.5;
const GOLDEN_RATIO = 1.618034;
// Where markers overlap, Plotly picks the smallest, down to a size of 6. The front and the best
// evaluation must win, so they are the smallest, and an outline enlarges them.
const MARKERS_BY_GROUP = {
  pruned: { theme: "text-muted", symbol: "circle-open", size: 6.1, alphaHex: "99" },
  infeasible: { theme: "error", symbol: "x", size: 6.1, alphaHex: "99" },
  prior: { theme: "warning", symbol: "diamond", size: 6.1, alphaHex: "b3" },
  completed: { theme: "secondary", size: 6.1, alphaHex: "73" },
  "Pareto front": { theme: "accent", size: 6, outlineWidth: 1.5 },
  "best evaluation": { theme: "accent", size: 6, outlineWidth: 5 },
};

const getRenderState = () => [...(exploration.selectedRow?.values() ?? [])];

export const objectivesPanel = {
  cardId: "objectives-card",
  getQuery() {
    const objectives = listColumns("objective");
    const isMultiObjective = objectives.length > 1;
    const others = listColumns("index", "fidelity", "parameter", "extra");
    const columns = [...objectives, ...others];
    const [defaultX] = listColumns(exploration.isChronological ? "index" : "parameter");
    const [x, y, color] = isMultiObjective ? objectives : [defaultX, objectives[0]];
    setTextById("objectives-title", isMultiObjective ? "Pareto front" : "Fitness");
    return formatQuery("scatter", {
      x: offerColumns("objectives-x", columns, x),
      y: offerColumns("objectives-y", columns, y),
      color: offerColumns("objectives-color", [null, ...columns], color ?? null),
      filters: serializeFilters(),
    });
  },
  getRenderState,
  render: (scatter) => drawScatter("objectives", scatter),
};

export const slicePanel = {
  cardId: "slice-card",
  getQuery: () =>
    formatQuery("scatter", {
      x: offerColumns("slice-x", listColumns("parameter")),
      y: offerColumns("slice-y", listColumns("objective")),
      filters: serializeFilters(),
    }),
  getRenderState,
  render: (scatter) => drawScatter("slice", scatter),
};

function drawScatter(prefix, scatter) {
  const { axes, groups, row_count: rowCount, missing_count: missingCount } = scatter;
  const [xAxis, yAxis] = axes;
  // The color shows the front's values if there is one, and otherwise those of ordinary points.
  const coloredName = groups.some(({ name }) => name === "Pareto front")
    ? "Pareto front"
    : "completed";
  const traces = groups.map((group) => createTrace(group, axes, group.name === coloredName));
  const chartId = `${prefix}-chart`;
  const revision = JSON.stringify([exploration.runId, xAxis.name, yAxis.name, serializeFilters()]);
  drawChart(chartId, revision, [...traces, createSelectionTrace(axes)], {
    xaxis: { ...createAxisLayout(xAxis), showgrid: true },
    yaxis: createAxisLayout(yAxis),
    // With room for the labels and the legend, Plotly does not draw all points a second time.
    margin: { t: 32, r: axes[2] ? 100 : 12, b: 48, l: 68, pad: 4 },
    hovermode: "closest",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
  });
  setChartHandler(chartId, "plotly_click", ({ points }) => selectEvaluation(points[0].customdata));

  const pointCount = groups.reduce((sum, group) => sum + group.indices.length, 0);
  const sample = pointCount < rowCount ? `${formatNumber(pointCount)} of ` : "";
  const front = groups.find(({ name }) => name === "Pareto front");
  const captions = [
    `${sample}${formatCount(rowCount, "evaluation")}`,
    front && `${formatNumber(front.row_count)} on the front`,
    missingCount && `${formatNumber(missingCount)} more have no value`,
  ];
  setTextById(`${prefix}-text`, joinParts(captions, "; "));
}

function createTicks({ labels }) {
  if (!labels) return {};
  const stride = Math.ceil(labels.length / MAX_TICK_LABEL_COUNT);
  const tickvals = [...labels.keys()].filter((code) => code % stride === 0);
  const formatTick = (code) => escapeLabel(truncateText(labels[code], MAX_TICK_LABEL_LENGTH));
  return { tickvals, ticktext: tickvals.map(formatTick) };
}

function createAxisLayout(axis) {
  const type = axis.log ? "log" : "linear";
  const direction = findColumn(axis.name)?.direction;
  const title = createAxisTitle(direction ? `${axis.name} (${direction})` : axis.name);
  const logTicks = axis.log ? { exponentformat: "power", minorloglabels: "none" } : {};
  return { type, title, exponentformat: "e", ...logTicks, ...createTicks(axis) };
}

/** Spread the points of one category, by an offset that depends only on the evaluation. */
function computeCoordinate(axis, value, index) {
  return axis.labels ? value + (((index * GOLDEN_RATIO) % 1) - 0.5) * JITTER_WIDTH : value;
}

function createTrace({ name, indices, values }, axes, isColored) {
  const [x, y] = [0, 1].map((position) =>
    values[position].map((value, row) => computeCoordinate(axes[position], value, indices[row])),
  );
  const { theme, alphaHex = "", outlineWidth = 0, ...marker } = MARKERS_BY_GROUP[name];
  marker.color = getThemeColor(theme) + alphaHex; // `opacity` is far slower to paint
  if (axes[2] && isColored) Object.assign(marker, createColorMapping(axes[2], values[2]));
  else if (axes[2] && name === "completed") marker.color = getThemeColor("text-muted") + alphaHex;
  if (outlineWidth) {
    marker.line = { width: outlineWidth, color: marker.color, colorscale: marker.colorscale };
  }
  const names = axes.map((axis) => escapeLabel(truncateText(axis.name)));
  const formatValue = (axis, value) =>
    axis.labels ? escapeLabel(axis.labels[value] ?? "–") : formatCell(value, axis);
  const indexName = listColumns("index")[0].name;
  const hovertext = indices.map((index, row) => {
    const lines = axes.map((axis, at) => `${names[at]}: ${formatValue(axis, values[at][row])}`);
    const valueLines = lines.filter((_, at) => axes[at].name !== indexName);
    return [`<b>${describeRow(index)}</b>`, ...new Set(valueLines)].join("<br>");
  });
  return { name, x, y, customdata: indices, mode: "markers", marker, hovertext, hoverinfo: "text" };
}

function createColorMapping(axis, values) {
  const color = values.map((value) => (axis.log && value != null ? Math.log10(value) : value));
  const title = { ...createAxisTitle(axis.log ? `log10 ${axis.name}` : axis.name), side: "right" };
  const colorbar = { title, thickness: 10, outlinewidth: 0, ...createTicks(axis) };
  return { color, colorscale: getColorScale(), showscale: true, colorbar };
}

/** Mark the selected evaluation, which need not be among the sampled points. */
function createSelectionTrace(axes) {
  const { selectedRow: row, selectedIndex } = exploration;
  const [x, y] = axes.map((axis) => {
    const value = row?.get(axis.name);
    if (value == null) return [];
    const code = axis.labels ? axis.labels.indexOf(String(value)) : value;
    return axis.labels && code < 0 ? [] : [computeCoordinate(axis, code, selectedIndex)];
  });
  const marker = { symbol: "circle-open", size: 17, color: getThemeColor("text") };
  marker.line = { width: 2.5 };
  return { name: "selected", x, y, mode: "markers", marker, hoverinfo: "skip", showlegend: false };
}
