// The timeline of the workers: a bar for each evaluation, or the utilization if there are many.

import { createAxisTitle, drawChart, escapeLabel, setChartHandler } from "./charts.js";
import { getThemeColor } from "./colors.js";
import { getElement, setTextById, setVisible } from "./dom.js";
import {
  describeRow,
  exploration,
  formatQuery,
  selectEvaluation,
  updateExploration,
} from "./exploration.js";
import { formatCount, formatNumber, joinParts, truncateText } from "./format.js";

const ROW_HEIGHT_PX = 24;
const MIN_HEIGHT_PX = 200;
const MAX_HEIGHT_PX = 620;
const AXIS_HEIGHT_PX = 80;
const MAX_WORKER_LABEL_COUNT = 36;
const MAX_WORKER_LABEL_LENGTH = 28;
const MIN_OUTLINED_FRACTION = 0.004; // an outline would hide a narrower bar
const THEME_COLORS_BY_STATUS = { ok: "accent", pruned: "text-muted" };

export const timelinePanel = {
  cardId: "timeline-card",
  getQuery() {
    const [start, end] = exploration.timeRange ?? [];
    return formatQuery("timeline", { start, end });
  },
  getRenderState: () => exploration.selectedIndex,
  render({ workers, start, end, bars, utilization, row_count: rowCount, omitted_count: omitted }) {
    const captions = [
      workers.length ? formatCount(rowCount, "evaluation") : "no evaluation has a stored duration",
      utilization && "utilization is shown; drag across a period to see its evaluations",
      omitted && `${formatCount(omitted, "worker")} omitted`,
    ];
    setTextById("timeline-text", joinParts(captions, "; "));
    setVisible("timeline-reset", exploration.timeRange);
    setVisible("timeline-chart", workers.length);
    if (!workers.length) return;

    const height = AXIS_HEIGHT_PX + ROW_HEIGHT_PX * workers.length;
    const clampedHeight = Math.min(Math.max(height, MIN_HEIGHT_PX), MAX_HEIGHT_PX);
    getElement("timeline-chart").style.height = `${clampedHeight}px`;
    const stride = Math.ceil(workers.length / MAX_WORKER_LABEL_COUNT);
    const tickvals = [...workers.keys()].filter((position) => position % stride === 0);
    const labels = workers.map((name) => escapeLabel(truncateText(name, MAX_WORKER_LABEL_LENGTH)));
    const traces = utilization
      ? [createHeatmap(utilization, start, end)]
      : bars.map((group) => createBars(group, end - start));
    drawChart("timeline-chart", undefined, traces, {
      xaxis: { title: createAxisTitle("seconds since the first evaluation"), range: [start, end] },
      yaxis: {
        tickvals,
        ticktext: tickvals.map((position) => labels[position]),
        range: [workers.length - 0.5, -0.5],
        fixedrange: true,
        showgrid: false,
      },
      barmode: "overlay",
      hovermode: "closest",
      showlegend: !utilization,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    });
    setChartHandler("timeline-chart", "plotly_click", ({ points: [{ customdata: index }] }) => {
      if (index != null) selectEvaluation(index);
    });
    setChartHandler("timeline-chart", "plotly_relayout", applyZoom);
  },
};

function applyZoom(changes) {
  const timeRange = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
  if (changes["xaxis.autorange"]) updateExploration({ timeRange: null });
  else if (timeRange.every(Number.isFinite)) updateExploration({ timeRange });
}

function createBars({ status, indices, workers, starts, seconds }, spanSeconds) {
  const color = getThemeColor(THEME_COLORS_BY_STATUS[status] ?? "error");
  const gapColor = getThemeColor("surface");
  const isWide = (duration) => duration > MIN_OUTLINED_FRACTION * spanSeconds;
  const selectedColor = getThemeColor("text");
  return {
    type: "bar",
    orientation: "h",
    name: status,
    y: workers,
    base: starts,
    x: seconds,
    width: 0.75,
    customdata: indices,
    hovertext: indices.map(
      (index, row) => `${describeRow(index)}: ${status}, ${formatNumber(seconds[row])} s`,
    ),
    hoverinfo: "text",
    marker: {
      color: indices.includes(exploration.selectedIndex)
        ? indices.map((index) => (index === exploration.selectedIndex ? selectedColor : color))
        : color,
      line: { color: seconds.map((duration) => (isWide(duration) ? gapColor : color)), width: 0.7 },
    },
  };
}

function createHeatmap(utilization, start, end) {
  const binSeconds = (end - start) / utilization[0].length;
  return {
    type: "heatmap",
    z: utilization,
    x0: start + binSeconds / 2,
    dx: binSeconds,
    ygap: utilization.length > MAX_WORKER_LABEL_COUNT ? 0 : 4,
    zmin: 0,
    zmax: 1,
    colorscale: [
      [0, getThemeColor("background")],
      [1, getThemeColor("accent")],
    ],
    colorbar: { thickness: 10, outlinewidth: 0, tickformat: ".0%" },
    hovertemplate: "%{z:.0%} busy at %{x:.4~f} s<extra></extra>",
  };
}

getElement("timeline-reset").onclick = () => updateExploration({ timeRange: null });
