// Every model at a glance, one to a row.

import { h } from "./dom.js";
import { count, seriesName } from "./format.js";
import {
  badge,
  card,
  gaugeColumn,
  numberColumn,
  ratioColumn,
  remark,
  seriesTitle,
  table,
  textColumn,
} from "./parts.js";
import { note, passing } from "./choices.js";

const FILTER_FROM = 9;
const NAME_ORDER = new Intl.Collator("en", { numeric: true });

export const isSameSeries = (a, b) => a.model === b?.model && a.version === b?.version;

/** Those with alerts come first, and those with no pairs last. */
export function byUrgency(rows) {
  const rank = (row) => (row.alerts ? 0 : row.pairs ? 1 : 2);
  return rows.toSorted(
    (a, b) => rank(a) - rank(b) || NAME_ORDER.compare(seriesName(a), seriesName(b)),
  );
}

/** The health of a model with no alert, which is good news only if there is a recall to judge. */
export const quietHealth = ({ pairs, recall }) => [
  recall == null ? "" : "good",
  pairs ? "no alert" : "no pairs",
];

/** The list is one stop for the Tab key, however long it is. */
function moveFocus(event) {
  const row = event.currentTarget;
  const next = { ArrowUp: row.previousElementSibling, ArrowDown: row.nextElementSibling }[
    event.key
  ];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}

/** A row has a model's scores, its `href`, its number of `alerts` and the `health` to show. */
export function fleetCard(rows, selected, aside, lastColumn) {
  const canFilter = rows.length >= FILTER_FROM;
  const filter = canFilter ? passing.filter.trim().toLowerCase() : "";
  const shown = byUrgency(rows).filter((row) => seriesName(row).toLowerCase().includes(filter));
  const tabStop = shown.find((row) => isSameSeries(row, selected)) ?? shown[0];
  const link = (row) =>
    h(
      "a",
      {
        href: row.href,
        tabindex: row === tabStop ? 0 : -1,
        "aria-current": isSameSeries(row, selected),
      },
      seriesTitle(row),
    );
  const columns = [
    textColumn("Model", link),
    textColumn("Health", (row) => badge(...row.health)),
    gaugeColumn("Recall", "recall"),
    ratioColumn("Precision", "precision"),
    ratioColumn("Specificity", "specificity", "optional"),
    ratioColumn("F1", "f1", "optional"),
    ratioColumn("Accuracy", "accuracy", "optional"),
    numberColumn("Pairs", (row) => count(row.pairs), "optional"),
    lastColumn,
  ];
  const propsOf = (row) => ({
    key: JSON.stringify([row.model, row.version]),
    class: isSameSeries(row, selected) && "selected",
    onkeydown: moveFocus,
  });
  const search =
    canFilter &&
    h("input", {
      type: "search",
      placeholder: `Filter ${rows.length} models`,
      "aria-label": "Filter the models",
      value: passing.filter,
      oninput: (event) => note("filter", event.target.value),
    });
  return card(
    "fleet",
    "Models",
    [search, aside],
    table(columns, shown, propsOf),
    !shown.length && remark("No model has that in its name."),
  );
}
