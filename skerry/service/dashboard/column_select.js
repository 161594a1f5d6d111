// The select elements that assign a column of the evaluations to an axis.

import { createElement, getElement, replaceChildrenIfChanged } from "./dom.js";
import { exploration, updateExploration } from "./exploration.js";

export function chooseColumn(selectId, name) {
  updateExploration({ columnNamesByAxis: { ...exploration.columnNamesByAxis, [selectId]: name } });
}

/**
 * Offer `columns` in a select element, and return the name of the chosen one.
 * @param {Array<object | null>} columns A null item is the option "none", whose name is null.
 */
export function offerColumns(selectId, columns, defaultColumn = columns[0]) {
  const names = columns.map((column) => column?.name ?? null);
  const chosenName = exploration.columnNamesByAxis[selectId];
  const name = names.includes(chosenName) ? chosenName : (defaultColumn?.name ?? null);
  const options = names.map((optionName) => createElement("option", {}, optionName ?? "none"));
  replaceChildrenIfChanged(selectId, options);
  const select = getElement(selectId);
  if (select.selectedIndex !== names.indexOf(name)) select.selectedIndex = names.indexOf(name);
  select.onchange = () => chooseColumn(selectId, names[select.selectedIndex]);
  select.parentElement.hidden = columns.length < 2;
  return name;
}
