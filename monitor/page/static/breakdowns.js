// Tables that take a model's scores apart: by class, by segment, by label and against its rivals.

import { isFiring } from "./alerts.js";
import { h } from "./dom.js";
import { count, duration, percent, plural, ratio, seriesName } from "./format.js";
import {
  badge,
  card,
  gauge,
  gaugeColumn,
  numberColumn,
  picker,
  ratioColumn,
  remark,
  table,
  textColumn,
} from "./parts.js";
import { choose, chosen } from "./choices.js";

const MOST_DELAYS = 100;
const lowestFirst = (byName, key) =>
  Object.entries(byName)
    .map(([name, figures]) => ({ ...figures, name }))
    .sort((a, b) => (a[key] ?? 2) - (b[key] ?? 2)); // Undefined comes last.
const firingMark = (alerts, isAbout) =>
  alerts.some((alert) => isFiring(alert) && isAbout(alert)) && badge("bad", "firing");
const SCORE_COLUMNS = [
  gaugeColumn("Recall", "recall"),
  ratioColumn("Precision", "precision"),
  ratioColumn("F1", "f1", "optional"),
];

export function classesCard({ total, alerts }, className) {
  if (!total.classes) return null;
  const pick = ({ name }) => [
    h("button.link", { type: "button", onclick: () => choose({ class: name }) }, name),
    firingMark(alerts, (alert) => alert.class === name),
  ];
  const columns = [
    textColumn("Class", pick),
    numberColumn("Support", (row) => count(row.support)),
    ...SCORE_COLUMNS,
  ];
  const propsOf = ({ name }) => ({ key: name, class: name === className && "selected" });
  const body = table(columns, lowestFirst(total.classes, "recall"), propsOf);
  return card("classes", "Classes", "lowest recall first", body);
}

export function segmentCards({ segments, alerts, positive }) {
  return Object.entries(segments).map(([field, values], index) => {
    const named = ({ name }) => [
      name,
      firingMark(alerts, (alert) => alert.segment === field && alert.segment_value === name),
    ];
    const columns = [
      textColumn("Value", named),
      numberColumn("Pairs", (row) => count(row.pairs)),
      ...SCORE_COLUMNS,
    ];
    const aside = `${positive == null ? "macro averages, " : ""}lowest recall first`;
    const body = table(columns, lowestFirst(values, "recall"));
    return card(`segments field-${index}`, `By ${field}`, aside, body);
  });
}

export function coverageCard({ labels: { coverage, warnings } }) {
  const columns = [
    textColumn("Predicted", (row) => row.name),
    numberColumn("Predictions", (row) => count(row.predictions)),
    numberColumn("Labelled", (row) => count(row.labelled), "optional"),
    numberColumn("Share labelled", (row) => gauge(row.share, null, percent)),
  ];
  const aside = warnings.length ? badge("warn", plural(warnings.length, "warning")) : "no warning";
  return card(
    "coverage",
    "Label coverage",
    aside,
    table(columns, lowestFirst(coverage, "share")),
    remark("Of predictions old enough that most labels should be in."),
  );
}

export function delaysCard({ labels: { delays } }) {
  if (!delays.some((cell) => cell.p90)) return null; // As for a file with no label times.
  const columns = [
    textColumn("Actual", (row) => row.actual),
    textColumn("Predicted", (row) => row.predicted),
    numberColumn("Pairs", (row) => count(row.pairs), "optional"),
    numberColumn("Median", (row) => duration(row.median)),
    numberColumn("90% within", (row) => duration(row.p90)),
  ];
  const isCut = delays.length > MOST_DELAYS;
  const rows = isCut ? delays.toSorted((a, b) => b.pairs - a.pairs).slice(0, MOST_DELAYS) : delays;
  const aside = isCut && `the ${MOST_DELAYS} fullest cells`;
  return card("delays", "Label delay", aside, table(columns, rows));
}

const VERDICTS = { own: ["good", "this is better"], other: ["warn", "other is better"] };
const pValue = (p) => (p < 0.001 ? "<0.001" : ratio(p));

export function comparisonCard({ comparisons, positive }) {
  if (!comparisons.length) return null;
  const rivals = comparisons.map(seriesName);
  const index = Math.max(0, rivals.indexOf(chosen.rival));
  const { tests, pairs } = comparisons[index];
  const named = (test) => [
    test.metric,
    positive == null && test.class != null && ` of ${test.class}`,
  ];
  const columns = [
    textColumn("Metric", named),
    ratioColumn("This", "own"),
    ratioColumn("Other", "other"),
    numberColumn(
      "Right alone",
      (test) => `${count(test.only_own)} : ${count(test.only_other)}`,
      "optional",
    ),
    numberColumn("p", (test) => pValue(test.p_value), "optional"),
    numberColumn("Verdict", (test) => badge(...(VERDICTS[test.better] ?? ["", "no clear lead"]))),
  ];
  const aside = [
    `on the same ${plural(pairs, "id")}`,
    rivals.length > 1 &&
      picker("Compare with", rivals, index, (index) => choose({ rival: rivals[index] })),
  ];
  return card(
    "comparison",
    `Against ${rivals[index]}`,
    aside,
    table(columns, tests),
    remark(
      "Right alone: the ids that only this model got right, and those that only the other did.",
    ),
  );
}
