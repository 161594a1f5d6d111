// The SVG diagram of the latest migration: islands on an ellipse, and an arrow for each route.

import { getSeriesColor } from "./colors.js";
import { createSvgElement, getElement } from "./dom.js";

// Lengths are in the units of the SVG's viewBox.
const ELLIPSE_RADIUS_X = 108;
const ELLIPSE_RADIUS_Y = 78;
const MAX_ISLAND_RADIUS = 16;
const MAX_RADIUS_SUM = 190;
const MAX_UNLABELED_RADIUS = 9;
const ARROW_GAP = 4;
const ARROW_CURVATURE = 0.18;

const svg = getElement("migration-map");

/**
 * @param {number} islandCount
 * @param {Array<[number, number, boolean]>} routes The source index, the target index, and whether
 *   a migrant improved the target's best fitness.
 */
export function drawMigrationMap(islandCount, routes) {
  const radius = Math.min(MAX_ISLAND_RADIUS, MAX_RADIUS_SUM / islandCount);
  const centers = Array.from({ length: islandCount }, (_, index) => {
    const angle = (2 * Math.PI * index) / islandCount;
    return [-ELLIPSE_RADIUS_X * Math.cos(angle), -ELLIPSE_RADIUS_Y * Math.sin(angle)];
  });
  const arrows = routes.map(([source, target, hasImproved]) =>
    createSvgElement("path", {
      d: computeArrowPath(centers[source], centers[target], radius + ARROW_GAP),
      class: hasImproved ? "improved" : "",
      "marker-end": "url(#arrowhead)",
    }),
  );
  const islands = centers.flatMap(([x, y], index) => [
    createSvgElement("circle", { cx: x, cy: y, r: radius, fill: getSeriesColor(index) }),
    createSvgElement("text", { x, y }, radius > MAX_UNLABELED_RADIUS ? String(index) : ""),
  ]);
  svg.replaceChildren(createArrowhead(), ...arrows, ...islands);
}

/** Return the path data of a quadratic Bézier curve that stops `inset` short of both points. */
function computeArrowPath([x1, y1], [x2, y2], inset) {
  const controlX = (x1 + x2) / 2 + (y2 - y1) * ARROW_CURVATURE;
  const controlY = (y1 + y2) / 2 - (x2 - x1) * ARROW_CURVATURE;
  const moveTowardControl = (x, y) => {
    const fraction = Math.min(0.9, inset / Math.hypot(controlX - x, controlY - y));
    return [x + (controlX - x) * fraction, y + (controlY - y) * fraction];
  };
  return `M${moveTowardControl(x1, y1)} Q${controlX},${controlY} ${moveTowardControl(x2, y2)}`;
}

function createArrowhead() {
  const attributes = {
    id: "arrowhead",
    viewBox: "0 0 6 6",
    refX: 4,
    refY: 3,
    markerWidth: 4,
    markerHeight: 4,
    orient: "auto",
  };
  return createSvgElement("marker", attributes, createSvgElement("path", { d: "M0 0L6 3L0 6z" }));
}
