// The panel of parameter importances.

import { chooseColumn, offerColumns } from "./column_select.js";
import { createElement, replaceChildrenIfChanged, setMessage } from "./dom.js";
import { formatQuery, listColumns } from "./exploration.js";
import { formatPercent } from "./format.js";

const MAX_BAR_COUNT = 50;

const offerObjectives = () => offerColumns("importances-objective", listColumns("objective"));

export const importancesPanel = {
  cardId: "importances-card",
  getQuery: () => formatQuery("importances"),
  getRenderState: offerObjectives,
  render({ parameters, shares, r_squared: rSquared, notice }) {
    const chosenName = offerObjectives();
    const objectivePosition = listColumns("objective").findIndex(({ name }) => name === chosenName);
    const fit = formatPercent(Math.max(rSquared[objectivePosition], 0));
    const caption = `From a model that explains ${fit} of the variance. Filters do not apply.`;
    setMessage("importances-notice", notice ?? caption);
    const bars = parameters
      .map((name, position) => ({ name, share: shares[position][objectivePosition] ?? 0 }))
      .sort((first, second) => second.share - first.share)
      .slice(0, MAX_BAR_COUNT)
      .map(createBar);
    replaceChildrenIfChanged("importances", bars);
  },
};

function createBar({ name, share }) {
  const bar = createElement("i", { style: `width: ${(100 * share).toFixed(1)}%` });
  return createElement(
    "button",
    { title: `Plot ${name}`, onclick: () => chooseColumn("slice-x", name) },
    createElement("span", {}, name),
    createElement("span", { className: "progress-bar" }, bar),
    createElement("small", {}, formatPercent(share)),
  );
}
