// The Plotly charts of the overview, and the functions that all charts share.

import { getColorScale, getSeriesColor, getThemeColor } from "./colors.js";
import { getElement } from "./dom.js";
import { formatNumber, truncateText } from "./format.js";

const TRANSPARENT = "rgba(0,0,0,0)";
const FILL_ALPHA_HEX = "1c";
const MAX_UNIFIED_HOVER_TRACES = 8;
const MAX_POINTS_WITH_MARKERS = 12;
const MAX_BARS_WITH_GAPS = 60;
const MAX_LINEAR_SCALE_RATIO = 300;
const MAX_LOG_SCALE_TICKS = 5;
const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;" };

/** Escape a user's text, in which Plotly would interpret HTML tags and `%{…}` placeholders. */
export const escapeLabel = (text) => text.replace(/[&<>%]/g, (character) => ENTITIES[character]);

export const createAxisTitle = (text) => ({
  text: escapeLabel(truncateText(text)),
  standoff: 8,
  font: { size: 12 },
});

/** Set the only handler of a drawn chart's event. */
export function setChartHandler(chartId, eventName, handler) {
  const chart = getElement(chartId);
  chart.removeAllListeners(eventName);
  chart.on(eventName, handler);
}

/**
 * Draw or update a chart. `xaxis`, `yaxis` and the other options override the default layout.
 * The user's zoom is preserved while `revision` is the same.
 */
export function drawChart(chartId, revision, traces, options) {
  const { xaxis = {}, yaxis = {}, ...layoutOverrides } = options;
  const axisDefaults = {
    gridcolor: getThemeColor("border"),
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
  };
  const layout = {
    margin: { t: 4, r: 8, b: 4, l: 4, pad: 4 },
    font: { family: "system-ui, sans-serif", size: 11, color: getThemeColor("text-muted") },
    paper_bgcolor: TRANSPARENT,
    plot_bgcolor: TRANSPARENT,
    hoverlabel: {
      bgcolor: getThemeColor("surface"),
      bordercolor: getThemeColor("border"),
      font: { color: getThemeColor("text") },
    },
    hovermode: traces.length > MAX_UNIFIED_HOVER_TRACES ? "closest" : "x unified",
    showlegend: false,
    uirevision: revision,
    xaxis: { ...axisDefaults, showgrid: false, ...xaxis },
    yaxis: { ...axisDefaults, exponentformat: "e", nticks: 6, ...yaxis },
    ...layoutOverrides,
  };
  Plotly.react(chartId, traces, layout, { displayModeBar: false, responsive: true });
}

/** Return axis options: logarithmic if `values` are positive and span a wide range. */
export function selectAxisScale(values) {
  const numbers = values.filter((value) => value != null);
  const minimum = Math.min(...numbers);
  const ratio = Math.max(...numbers) / minimum;
  if (minimum > 0 && ratio > MAX_LINEAR_SCALE_RATIO) {
    return { type: "log", dtick: Math.ceil(Math.log10(ratio) / MAX_LOG_SCALE_TICKS) };
  }
  return { type: "linear" };
}

function createLineTrace(name, x, y, color, width = 1.6) {
  const mode = x.length > MAX_POINTS_WITH_MARKERS ? "lines" : "lines+markers";
  return { name, x, y, mode, line: { color, width } };
}

/** Return one trace per island, of `field` ("best" or "diversity") by generation. */
function createIslandTraces(samples, field) {
  const generations = samples.map((sample) => sample.generation);
  return samples[0][field].map((_, islandIndex) => {
    const values = samples.map((sample) => sample[field][islandIndex]);
    const color = getSeriesColor(islandIndex);
    return createLineTrace(`island ${islandIndex}`, generations, values, color);
  });
}

export function drawFitnessChart(runId, objectiveName, { evaluations, best, median }) {
  const accentColor = getThemeColor("accent");
  const medianTrace = createLineTrace("median", evaluations, median, getThemeColor("secondary"));
  const bestTrace = {
    ...createLineTrace("best", evaluations, best, accentColor, 2.4),
    fill: "tonexty",
    fillcolor: accentColor + FILL_ALPHA_HEX,
  };
  const xaxis = { title: createAxisTitle("evaluations") };
  const yaxis = { ...selectAxisScale([...best, ...median]), title: createAxisTitle(objectiveName) };
  drawChart("fitness-chart", runId, [medianTrace, bestTrace], { xaxis, yaxis });
}

export function drawIslandsChart(runId, objectiveName, samples) {
  const traces = createIslandTraces(samples, "best");
  const yaxis = selectAxisScale(traces.flatMap((trace) => trace.y));
  yaxis.title = createAxisTitle(objectiveName);
  const xaxis = { title: createAxisTitle("generation") };
  drawChart("islands-chart", runId, traces, { xaxis, yaxis });
}

export function drawDiversityChart(runId, samples) {
  const yaxis = { tickformat: ".0%", hoverformat: ".1%", rangemode: "tozero" };
  const xaxis = { title: createAxisTitle("generation") };
  drawChart("diversity-chart", runId, createIslandTraces(samples, "diversity"), { xaxis, yaxis });
}

/**
 * Plot the first two objectives of the Pareto front. A third one sets the color.
 * A click passes all objective values of a point to `onClick`.
 */
export function drawFrontChart(runId, { names, columns }, onClick) {
  const [x, y, colorValues] = columns;
  const marker = { size: 6, color: colorValues ?? getThemeColor("accent") };
  if (colorValues) {
    const title = { ...createAxisTitle(names[2]), side: "right" };
    marker.colorscale = getColorScale();
    marker.colorbar = { title, thickness: 8, outlinewidth: 0 };
  }
  const labels = names.map((name) => escapeLabel(truncateText(name)));
  const hovertext = x.map((_, row) =>
    labels.map((label, at) => `${label}: ${formatNumber(columns[at][row])}`).join("<br>"),
  );
  const trace = { x, y, mode: "markers", marker, hovertext, hoverinfo: "text" };
  drawChart("front-chart", runId, [trace], {
    xaxis: { showgrid: true, title: createAxisTitle(names[0]) },
    yaxis: { title: createAxisTitle(names[1]) },
    hovermode: "closest",
  });
  setChartHandler("front-chart", "plotly_click", ({ points: [{ pointIndex }] }) =>
    onClick(columns.map((column) => column[pointIndex])),
  );
}

export function drawGenesChart(runId, genes) {
  const trace = {
    type: "bar",
    y: genes,
    marker: { color: getThemeColor("accent") },
    hovertemplate: "%{y}<extra></extra>",
  };
  drawChart("genes-chart", runId, [trace], {
    xaxis: { showticklabels: false },
    yaxis: { nticks: 3 },
    bargap: genes.length > MAX_BARS_WITH_GAPS ? 0 : 0.25,
  });
}

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target: chart } of entries) {
    const isDrawnAndVisible = chart.data && chart.offsetParent;
    if (isDrawnAndVisible) Plotly.Plots.resize(chart);
  }
});
for (const chart of document.querySelectorAll(".chart")) resizeObserver.observe(chart);
