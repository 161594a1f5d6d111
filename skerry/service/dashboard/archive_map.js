// The heat map of a quality-diversity run's archive.

import { createAxisTitle, drawChart, escapeLabel } from "./charts.js";
import { getColorScale } from "./colors.js";
import {
  createElement,
  getElement,
  replaceChildrenIfChanged,
  setTextById,
  setVisible,
} from "./dom.js";
import { formatNumber, formatPercent, truncateText } from "./format.js";

export function renderArchive(run, archive) {
  const isVisible = archive && run.progress;
  setVisible("archive-card", isVisible);
  if (!isVisible) return;
  const { elite_count: eliteCount, cell_count: cellCount, maps } = archive;
  setTextById(
    "archive-text",
    `${formatNumber(eliteCount)} of ${formatNumber(cellCount)} cells ` +
      `(${formatPercent(eliteCount / cellCount)}), QD score ${formatNumber(archive.qd_score)} ` +
      `from a baseline of ${formatNumber(archive.baseline)}`,
  );
  const labels = maps.map(({ names }) => names.map((name) => truncateText(name)).join(" × "));
  replaceChildrenIfChanged(
    "archive-axes",
    labels.map((label) => createElement("option", {}, label)),
  );
  setVisible("archive-selects", maps.length > 1);
  const select = getElement("archive-axes");
  select.onchange = () => drawHeatMap(run, maps[select.selectedIndex]);
  select.onchange();
}

function drawHeatMap({ id: runId, progress }, { names, edges, rows, color_range: [zmin, zmax] }) {
  const hoverLines = [...names, progress.objective].map((name, index) => {
    const coordinate = index === names.length ? "z" : "xy"[index];
    return `${escapeLabel(truncateText(name))}: %{${coordinate}:.6~g}`;
  });
  const title = { ...createAxisTitle(progress.objective), side: "right" };
  const trace = {
    type: "heatmap",
    x: edges[0],
    y: edges[1] ?? [0, 1],
    z: rows,
    zmin,
    zmax,
    colorscale: getColorScale(),
    reversescale: progress.direction === "min",
    colorbar: { title, thickness: 8, outlinewidth: 0 },
    hoverongaps: false,
    hovertemplate: `${hoverLines.join("<br>")}<extra></extra>`,
  };
  drawChart("archive-chart", `${runId} ${names}`, [trace], {
    xaxis: { title: createAxisTitle(names[0]) },
    yaxis:
      names.length > 1
        ? { showgrid: false, title: createAxisTitle(names[1]) }
        : { visible: false },
    hovermode: "closest",
  });
}
