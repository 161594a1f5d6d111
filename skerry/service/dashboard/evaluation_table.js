// The sortable, filterable table of evaluations, and the overview's table of the best ones.

import { fetchJson } from "./api.js";
import {
  createElement,
  getElement,
  replaceChildrenIfChanged,
  setTextById,
  setVisible,
} from "./dom.js";
import {
  METADATA_ROLES,
  exploration,
  findColumn,
  formatQuery,
  listColumns,
  openEvaluations,
  serializeFilters,
  setFilters,
  updateExploration,
} from "./exploration.js";
import { formatCell, formatNumber } from "./format.js";

const PAGE_ROW_COUNT = 50;
const TOP_ROW_COUNT = 10;
const MAX_COLUMNS_PER_ROLE = 40;
const FILTER_DELAY_MS = 250;
const FILTER_HELP_BY_KIND = {
  number: "5, >5, <=5, !=5, 1..5, missing or !missing",
  text: "part of the text, =text, !=text, missing or !missing",
  time: ">2027-01-08 14:30, in UTC",
};
const SAMPLE_COUNT_COLUMN = { name: "sample_count", kind: "number" };
const LEADING_ROLES = ["index", "objective", "status", "pareto", "feasible", "fidelity", "prior"];
const TRAILING_ROLES = ["parameter", "extra", ...METADATA_ROLES, "failure_group", "cause"];

let headerKey = null;
let scrolledAnchorIndex = null;
let filterTimer = null;

const listColumnsInOrder = (roles) =>
  roles
    .flatMap((role) => listColumns(role).slice(0, MAX_COLUMNS_PER_ROLE))
    .filter((column) => !column.is_empty);

export const tablePanel = {
  cardId: "table-card",
  getQuery() {
    const sort = findColumn(exploration.sort)?.name;
    return formatQuery("rows", {
      filters: serializeFilters(),
      sort,
      descending: sort != null && exploration.isDescending,
      offset: exploration.offset,
      limit: PAGE_ROW_COUNT,
      anchor: exploration.anchorIndex,
    });
  },
  getRenderState() {
    const { selectedIndex, sort, isDescending, filters } = exploration;
    return [selectedIndex, sort, isDescending, [...filters]];
  },
  render(page) {
    const columns = listColumnsInOrder([...LEADING_ROLES, ...TRAILING_ROLES]);
    renderHeader(columns);
    const selectRow = (index) => updateExploration({ selectedIndex: index });
    renderRows("table-body", page, columns, selectRow);
    const columnCount = exploration.columns.filter((column) => !column.is_empty).length;
    renderPagination(page, columnCount - columns.length);
    scrollToAnchor();
  },
};

export const topPanel = {
  cardId: "top-card",
  getQuery: () => formatQuery("top", { count: TOP_ROW_COUNT }),
  render(page) {
    setVisible("top-card", page.rows.length);
    const columns = listColumnsInOrder(["index", "objective", "feasible", "parameter"]);
    if (page.columns.includes(SAMPLE_COUNT_COLUMN.name)) columns.push(SAMPLE_COUNT_COLUMN);
    const cells = columns.map(({ name, kind }) => createElement("th", { className: kind }, name));
    replaceChildrenIfChanged("top-head", [createElement("tr", {}, ...cells)]);
    renderRows("top-body", page, columns, (index) => openEvaluations(new Map(), index));
  },
};

/** Open the table at the evaluation that has these objective values. */
export async function openFrontPoint(objectiveValues) {
  const target = exploration;
  const objectives = listColumns("objective");
  const conditions = objectives.map(({ name }, position) => [name, `${objectiveValues[position]}`]);
  const query = formatQuery("rows", { filters: serializeFilters(new Map(conditions)), limit: 1 });
  const page = conditions.length ? await fetchJson(query).catch(() => null) : null;
  if (target !== exploration) return;
  const indexPosition = page?.columns.indexOf(listColumns("index")[0].name);
  openEvaluations(new Map(), page?.rows[0]?.[indexPosition] ?? null);
}

/** Show the active filters, each as a button that removes it. */
export function renderFilterBar(isApplicable) {
  const { filters } = exploration;
  setVisible("filter-bar", isApplicable && filters.size);
  const buttons = [...filters].map(([name, condition]) => {
    const properties = { title: "Remove this filter", onclick: () => setFilter(name, "") };
    return createElement("button", properties, `${name}: ${condition} ×`);
  });
  replaceChildrenIfChanged("filter-list", buttons);
}

function setFilter(name, condition) {
  const filters = new Map(exploration.filters);
  if (condition.trim()) filters.set(name, condition);
  else filters.delete(name);
  setFilters(filters);
}

/** Sort ascending, then descending, and then by rank again. */
function toggleSort(name) {
  const isCurrent = exploration.sort === name;
  const sort = isCurrent && exploration.isDescending ? null : name;
  const isDescending = isCurrent && !exploration.isDescending;
  updateExploration({ sort, isDescending, offset: 0, anchorIndex: null });
}

/** Update in place while the columns are the same, because a filter may have the focus. */
function renderHeader(columns) {
  const key = JSON.stringify([exploration.runId, columns]);
  const row = getElement("table-head");
  if (key !== headerKey) row.replaceChildren(...columns.map(createHeaderCell));
  headerKey = key;
  for (const [position, { name }] of columns.entries()) {
    const cell = row.children[position];
    const order = exploration.isDescending ? "descending" : "ascending";
    cell.ariaSort = exploration.sort === name ? order : null;
    const input = cell.lastChild;
    if (input !== document.activeElement) input.value = exploration.filters.get(name) ?? "";
  }
}

function createHeaderCell({ name, kind }) {
  const button = createElement("button", { title: name, onclick: () => toggleSort(name) }, name);
  const input = createElement("input", {
    placeholder: "filter",
    title: FILTER_HELP_BY_KIND[kind] ?? "true or false",
    ariaLabel: `Filter ${name}`,
    size: 1,
    onchange() {
      clearTimeout(filterTimer);
      if (input.value !== (exploration.filters.get(name) ?? "")) setFilter(name, input.value);
    },
    oninput() {
      clearTimeout(filterTimer);
      filterTimer = setTimeout(input.onchange, FILTER_DELAY_MS);
    },
  });
  return createElement("th", { className: kind }, button, input);
}

function renderRows(bodyId, page, columns, onSelect) {
  const positionsByName = new Map(page.columns.map((name, position) => [name, position]));
  const getValue = (values, column) => values[positionsByName.get(column?.name)];
  const [indexColumn] = listColumns("index");
  const rows = page.rows.map((values) => {
    const index = getValue(values, indexColumn);
    const cells = columns.map((column) => {
      const value = getValue(values, column);
      const cell = createElement("td", { className: column.kind }, formatCell(value, column));
      if (column.role === "status") cell.dataset.status = value;
      return cell;
    });
    const properties = {
      tabIndex: 0,
      ariaCurrent: String(index !== null && index === exploration.selectedIndex),
      onclick: () => onSelect(index),
      onkeydown: (event) => event.key === "Enter" && onSelect(index),
    };
    return createElement("tr", properties, ...cells);
  });
  const body = getElement(bodyId);
  const focusedPosition = [...body.children].indexOf(document.activeElement);
  replaceChildrenIfChanged(bodyId, rows);
  body.children[focusedPosition]?.focus({ preventScroll: true });
}

function renderPagination({ offset, rows, row_count: rowCount }, omittedCount) {
  const range = `${formatNumber(offset + 1)}–${formatNumber(offset + rows.length)}`;
  const order = exploration.sort === null ? ", best first" : "";
  const omission = omittedCount ? `; select a row for ${omittedCount} more columns` : "";
  const text = `${range} of ${formatNumber(rowCount)}${order}${omission}`;
  setTextById("table-text", rows.length ? text : "no evaluation matches the filters");
  const offsetsByButtonId = {
    "previous-page": offset - PAGE_ROW_COUNT,
    "next-page": offset + PAGE_ROW_COUNT,
  };
  for (const [buttonId, newOffset] of Object.entries(offsetsByButtonId)) {
    const button = getElement(buttonId);
    button.disabled = newOffset < 0 || newOffset >= rowCount;
    button.onclick = () => {
      getElement("table-scroll").scrollTop = 0;
      updateExploration({ offset: newOffset, anchorIndex: null });
    };
  }
}

/** Scroll the table, and not the page, to a row that was selected in a chart. */
function scrollToAnchor() {
  const row = getElement("table-body").querySelector('[aria-current="true"]');
  const { anchorIndex, selectedIndex } = exploration;
  if (anchorIndex === null) scrolledAnchorIndex = null;
  if (!row || anchorIndex !== selectedIndex || anchorIndex === scrolledAnchorIndex) return;
  scrolledAnchorIndex = anchorIndex;
  const container = getElement("table-scroll");
  container.scrollTop = row.offsetTop - container.clientHeight / 2;
}
