// Formatting of numbers and text for display.

const MAX_LABEL_LENGTH = 60;

// `toLocaleString` builds a formatter on every call, which is too slow for thousands of values.
const SMALL_NUMBER_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const LARGE_NUMBER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const MINUTE_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const SECOND_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "short", timeStyle: "medium" });

/** Format with about six significant digits, or as a dash if `value` is null or undefined. */
export function formatNumber(value) {
  if (value == null) return "–";
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-3 || magnitude >= 1e10)) return value.toExponential(3);
  return (magnitude < 1e6 ? SMALL_NUMBER_FORMAT : LARGE_NUMBER_FORMAT).format(value);
}

export const formatTime = (isoTime) => MINUTE_FORMAT.format(new Date(isoTime));

/** Format a value of the table of evaluations, according to its column's `kind`. */
export function formatCell(value, { kind }) {
  if (kind === "time" && value != null) return SECOND_FORMAT.format(new Date(value));
  return value == null || typeof value === "number" ? formatNumber(value) : String(value);
}

export const truncateText = (text, maxLength = MAX_LABEL_LENGTH) =>
  text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;

/** Format a count with its noun, as in "1 node" or "2 nodes". */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export function formatDuration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Join the truthy items of `parts`, so that a part can be written as `condition && text`. */
export const joinParts = (parts, separator) => parts.filter(Boolean).join(separator);
