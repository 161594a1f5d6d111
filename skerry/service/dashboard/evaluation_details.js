// The panel with every value of the selected evaluation.

import {
  createElement,
  getElement,
  replaceChildrenIfChanged,
  setMessage,
  setTextById,
  setVisible,
} from "./dom.js";
import {
  METADATA_ROLES,
  describeRow,
  exploration,
  formatQuery,
  listColumns,
  updateExploration,
} from "./exploration.js";
import { formatCell } from "./format.js";

const ROLES_BY_SECTION = {
  Objectives: ["objective"],
  Parameters: ["parameter"],
  "Extra values": ["extra"],
  Evaluation: ["status", "pareto", "feasible", "fidelity", "prior", ...METADATA_ROLES],
};

export const detailsPanel = {
  cardId: "details-card",
  isConstant: true, // while an inexpensive run is active, an index may come to mean another row
  getQuery() {
    const { selectedIndex } = exploration;
    if (selectedIndex === null) exploration.selectedRow = null;
    return selectedIndex === null ? null : formatQuery("row", { index: selectedIndex });
  },
  render({ columns: names, rows: [values] }) {
    const row = new Map(names.map((name, position) => [name, values[position]]));
    exploration.selectedRow = row; // the charts, which are rendered later, mark it
    const getValue = (role) => row.get(listColumns(role)[0]?.name);
    setTextById("details-title", describeRow(getValue("index")));
    setMessage("details-cause", getValue("cause"));
    const sections = Object.entries(ROLES_BY_SECTION).flatMap(([title, roles]) =>
      createSection(title, listColumns(...roles), row),
    );
    replaceChildrenIfChanged("details-values", sections);

    const parameters = listColumns("parameter").map(({ name }) => [name, row.get(name)]);
    const activeParameters = parameters.filter(([, value]) => value != null);
    const json = JSON.stringify(Object.fromEntries(activeParameters));
    setVisible("details-copy", navigator.clipboard);
    getElement("details-copy").onclick = () => navigator.clipboard.writeText(json);
  },
};

function formatExactly(value) {
  const isSmallNumber = typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3;
  return isSmallNumber ? value.toExponential() : String(value);
}

function createSection(title, columns, row) {
  const items = columns
    .filter(({ name }) => row.get(name) != null)
    .flatMap((column) => {
      const value = row.get(column.name);
      const isExact = ["parameter", "objective"].includes(column.role) || column.kind === "text";
      const text = isExact ? formatExactly(value) : formatCell(value, column);
      return [createElement("dt", {}, column.name), createElement("dd", {}, text)];
    });
  return items.length ? [createElement("h4", {}, title), createElement("dl", {}, ...items)] : [];
}

getElement("details-close").onclick = () => updateExploration({ selectedIndex: null });
