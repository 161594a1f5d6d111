// The stored failures, grouped by cause, with the parameter values at which they occurred.

import { createElement, getElement, setChildren, setText, setTextById } from "./dom.js";
import { exploration, formatQuery, listColumns, openEvaluations } from "./exploration.js";
import { formatCount, formatNumber, formatPercent, joinParts } from "./format.js";

export const failureGroupsPanel = {
  cardId: "failure-groups-card",
  getQuery: () => formatQuery("failures"),
  render({ groups, failure_count: failureCount, group_count: groupCount }) {
    const captions = [
      `${formatCount(failureCount, "stored failure")} in ${formatCount(groupCount, "group")}`,
      groups.length < groupCount && `the largest ${groups.length} are shown`,
    ];
    setTextById("failure-groups-text", failureCount ? joinParts(captions, "; ") : "none is stored");
    // An entry is updated in place, so that its traceback stays expanded.
    const list = getElement("failure-groups");
    const entriesByKey = new Map([...list.children].map((entry) => [entry.dataset.key, entry]));
    const entries = groups.map((group) => {
      const key = `${exploration.runId} ${group.id} ${group.summary}`;
      const entry = entriesByKey.get(key) ?? createEntry(group, key);
      setText(entry.querySelector("b"), `${formatNumber(group.count)} ${group.status}`);
      entry.querySelector("tbody").replaceChildren(...group.parameters.map(createParameterRow));
      return entry;
    });
    setChildren(list, entries);
  },
};

function createEntry({ id, summary, cause }, key) {
  const showRows = () => {
    const [groupColumn] = listColumns("failure_group");
    openEvaluations(new Map([[groupColumn.name, `${id}`]]));
  };
  const button = createElement("button", { className: "compact", onclick: showRows }, "Show rows");
  const titles = ["parameter", "values in these failures", "their share of all evaluations"];
  const header = createElement("tr", {}, ...titles.map((title) => createElement("th", {}, title)));
  const traceback = [createElement("summary", {}, summary), createElement("pre", {}, cause)];
  const entry = createElement(
    "section",
    {},
    createElement("h4", {}, createElement("b"), button),
    createElement("details", {}, ...traceback),
    createElement("table", {}, createElement("thead", {}, header), createElement("tbody")),
  );
  entry.dataset.key = key;
  return entry;
}

function createParameterRow({ name, low, high, values, coverage }) {
  const range = low === high ? formatNumber(low) : `${formatNumber(low)} to ${formatNumber(high)}`;
  const share = coverage < 0.01 ? "< 1%" : formatPercent(coverage);
  const texts = [name, values ? values.join(", ") : range, share];
  return createElement("tr", {}, ...texts.map((text) => createElement("td", {}, text)));
}
