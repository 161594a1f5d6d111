// The colors of the charts and the migration map.

const FIRST_SERIES_HUE = 175;
const GOLDEN_ANGLE_DEGREES = 137.5; // spreads any number of hues around the color wheel
// From magenta to green. Every color has enough contrast with both the light and the dark surface.
const SCALE_HUES = [310, 130];

/** Return the value of the CSS variable `--name` in the current color scheme. */
export function getThemeColor(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

/** Return the color of an island, or of a compared run. */
export function getSeriesColor(index) {
  const hue = Math.round(FIRST_SERIES_HUE + index * GOLDEN_ANGLE_DEGREES) % 360;
  return `hsl(${hue}, 62%, 50%)`;
}

/** Return the color at `fraction`, from 0 to 1, of the continuous scale. */
export function getScaleColor(fraction) {
  const hue = SCALE_HUES[0] + fraction * (SCALE_HUES[1] - SCALE_HUES[0]);
  return `hsl(${Math.round(hue)}, 70%, ${Math.round(60 - 18 * fraction)}%)`;
}

/** Return the continuous scale in the form of Plotly's `colorscale`. */
export const getColorScale = () =>
  [0, 0.25, 0.5, 0.75, 1].map((fraction) => [fraction, getScaleColor(fraction)]);
