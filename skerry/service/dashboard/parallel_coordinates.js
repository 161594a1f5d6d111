// The parallel coordinates plot. It is SVG, because Plotly's needs WebGL and `eval`.

import { getScaleColor } from "./colors.js";
import { offerColumns } from "./column_select.js";
import { createSvgElement, getElement, setTextById } from "./dom.js";
import {
  describeRow,
  exploration,
  formatQuery,
  listColumns,
  selectEvaluation,
  serializeFilters,
} from "./exploration.js";
import { formatCount, formatNumber, joinParts, truncateText } from "./format.js";

// Lengths are in pixels.
const MARGIN_X = 56;
const TITLE_Y = 14;
const TOP_Y = 34;
const BOTTOM_Y = 280;
const MISSING_Y = 312;
const CHARACTER_WIDTH = 7.5;
const LABEL_GAP = 5;
const NUMERIC_TICK_COUNT = 5;
const MAX_LABEL_COUNT = 14;
const OPAQUE_LINE_COUNT = 25;
const MIN_OPACITY = 0.3;

export const parallelPanel = {
  cardId: "parallel-card",
  getQuery: () =>
    formatQuery("parallel", {
      objective: offerColumns("parallel-objective", listColumns("objective")),
      filters: serializeFilters(),
    }),
  getRenderState: () => exploration.selectedIndex,
  render({ axes, indices, values, row_count: rowCount, ...counts }) {
    const { omitted_count: omittedCount, feasible_count: feasibleCount } = counts;
    const sample = indices.length < rowCount ? `${formatNumber(indices.length)} of ` : "";
    const captions = [
      `${sample}${formatCount(rowCount, "evaluation")}; the best are green`,
      feasibleCount < indices.length && "the infeasible are dashed",
      listColumns("fidelity").length && "the pruned are omitted",
      omittedCount && `${formatCount(omittedCount, "less important parameter")} omitted`,
    ];
    setTextById("parallel-text", joinParts(captions, "; "));

    const svg = getElement("parallel-chart");
    const opacity = Math.min(Math.max(OPAQUE_LINE_COUNT / indices.length, MIN_OPACITY), 1);
    svg.style.setProperty("--line-opacity", opacity);
    const spacing = (svg.clientWidth - 2 * MARGIN_X) / Math.max(axes.length - 1, 1);
    const scales = axes.map((axis, position) => ({
      ...createScale(axis, values[position]),
      x: Math.round(MARGIN_X + position * spacing),
    }));
    const lines = indices.map((index, row) => {
      const points = scales.map(({ x, computeY }, at) => `${x},${computeY(values[at][row])}`);
      const line = createSvgElement("polyline", {
        points: points.join(" "),
        stroke: getScaleColor(1 - row / Math.max(indices.length - 1, 1)),
        "stroke-dasharray": row < feasibleCount ? "none" : "4 3",
        class: index === exploration.selectedIndex ? "selected" : "",
      });
      line.append(createSvgElement("title", {}, describeRow(index)));
      line.onclick = () => selectEvaluation(index);
      return line;
    });
    const selectedLines = lines.filter((line) => line.classList.contains("selected"));
    const labelLength = Math.max(Math.floor(spacing / CHARACTER_WIDTH) - 1, 2);
    const axisElements = scales.flatMap((scale) => createAxis(scale, labelLength));
    svg.replaceChildren(...lines.reverse(), ...selectedLines, ...axisElements);
  },
};

/** Return an axis's ticks as `[y, label]`, and the function from a value to its y. */
function createScale({ name, labels, log }, values) {
  const transform = log ? Math.log10 : (value) => value;
  const presentValues = values.filter((value) => value != null);
  const low = transform(Math.min(...presentValues));
  const high = transform(Math.max(...presentValues));
  const computeY = (value) => {
    if (value == null) return MISSING_Y;
    const fraction = high > low ? (transform(value) - low) / (high - low) : 0.5;
    return Math.round(BOTTOM_Y + fraction * (TOP_Y - BOTTOM_Y));
  };
  let tickValues = [...new Set(presentValues)].sort((first, second) => first - second);
  if (labels) {
    const stride = Math.ceil(tickValues.length / MAX_LABEL_COUNT);
    tickValues = tickValues.filter((_, position) => position % stride === 0);
  } else if (tickValues.length > NUMERIC_TICK_COUNT) {
    const isInteger = presentValues.every(Number.isInteger);
    tickValues = Array.from({ length: NUMERIC_TICK_COUNT }, (_, position) => {
      const coordinate = low + ((high - low) * position) / (NUMERIC_TICK_COUNT - 1);
      const value = log ? 10 ** coordinate : coordinate;
      return isInteger ? Math.round(value) : value;
    });
  }
  // Enough digits to tell the ticks apart, also in a narrow range far from zero.
  const extraDigits = log ? 0 : Math.floor(Math.log10(Math.abs(high) / (high - low)));
  const precision = Math.min(3 + (Math.max(extraDigits, 0) || 0), 6);
  const roundTick = (value) => (Number.isInteger(value) ? value : +value.toPrecision(precision));
  const formatTick = (value) =>
    labels?.[value] ?? formatNumber(roundTick(value)).replace(/\.?0+e/, "e");
  const ticks = tickValues.map((value) => [computeY(value), formatTick(value)]);
  if (presentValues.length < values.length) ticks.push([MISSING_Y, "inactive"]);
  return { name, ticks, computeY };
}

function createAxis({ name, ticks, x }, labelLength) {
  const createLabel = (attributes, text, length) =>
    createSvgElement(
      "text",
      attributes,
      truncateText(text, length),
      createSvgElement("title", {}, text),
    );
  return [
    createSvgElement("line", { x1: x, x2: x, y1: TOP_Y, y2: BOTTOM_Y }),
    createLabel({ x, y: TITLE_Y, class: "axis-title" }, name, labelLength),
    ...ticks.map(([y, label]) => createLabel({ x: x + LABEL_GAP, y }, label, labelLength)),
  ];
}
