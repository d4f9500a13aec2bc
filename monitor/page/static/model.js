// All that is known about one model, in a window or in a file.

import {
  classesCard,
  comparisonCard,
  coverageCard,
  delaysCard,
  segmentCards,
} from "./breakdowns.js";
import { h } from "./dom.js";
import { count, percent, plural, ratio } from "./format.js";
import { matrixCard } from "./matrix.js";
import { facts, notice, picker, remark, section, seriesTitle } from "./parts.js";
import { choose, chosen } from "./choices.js";
import { thresholdCard } from "./threshold.js";
import { trendCards } from "./trends.js";

const MOST_CLASSES_IN_HALF = 6; // A matrix of more takes the page's whole width.
const OTHER_SCORES = {
  f1: "F1",
  accuracy: "Accuracy",
  majority_accuracy: "Majority guess",
  balanced_accuracy: "Balanced accuracy",
  mcc: "MCC",
  npv: "NPV",
  prevalence: "Prevalence",
};
const RANKING_SCORES = {
  roc_auc: "ROC AUC",
  average_precision: "Average precision",
  calibration_error: "Calibration error",
};

function scoresCard({ total, positive }) {
  const named = (names) =>
    Object.entries(names).map(([key, name]) => [name, ratio(total[key]), total[key]]);
  const estimated = total.estimated && [
    `Estimates come from the scores of ${plural(total.estimated.predictions, "prediction")}, labelled or not. `,
    "They cannot see a change in what the scores mean.",
  ];
  return h(
    "section.card.scores",
    { "aria-label": "Other scores" },
    facts([
      ...named(OTHER_SCORES),
      ...named(RANKING_SCORES).filter(([, , value]) => value != null),
      total.cost != null && ["Cost", count(total.cost)],
    ]),
    (positive == null || estimated) &&
      remark(positive == null && "F1, NPV and prevalence are macro averages. ", estimated),
  );
}

function classPicker(classes, className) {
  const onPick = (index) => choose({ class: classes[index - 1] });
  return h(
    "label.muted",
    {},
    "Trends of ",
    picker("Trends of", ["the macro average", ...classes], classes.indexOf(className) + 1, onPick),
  );
}

function cautions({ window, total, labels }) {
  return [
    window?.coverage < 1 &&
      notice(
        "",
        "Partial window.",
        `Counting covers ${percent(window.coverage)} of ${window.name}: it began, or had a gap, within that time.`,
      ),
    !total.pairs &&
      notice(
        "",
        "No pairs.",
        "No prediction has been joined with a label, so the ratios are undefined.",
      ),
    labels.warnings.map((warning) => notice("warn", "These figures may mislead.", warning.summary)),
  ];
}

export function modelSection(model, period) {
  const { positive, classes } = model;
  const className = positive == null && classes.includes(chosen.class) ? chosen.class : null;
  const heading = [
    h("h2", {}, seriesTitle(model)),
    positive == null
      ? classPicker(classes, className)
      : h("span.muted", {}, "positive class ", h("b", {}, positive)),
    h("span.muted.end", {}, period),
  ];
  const breakdowns = [
    classesCard(model, className),
    ...segmentCards(model),
    comparisonCard(model),
  ].filter(Boolean);
  const labelling = [coverageCard(model), delaysCard(model)];
  const beside = breakdowns.shift() ?? labelling.shift();
  return section(
    "Model",
    heading,
    h("div.stack", {}, cautions(model)),
    h("div.cards.three", {}, trendCards(model, className)),
    scoresCard(model),
    h(
      "div.cards",
      { class: classes.length > MOST_CLASSES_IN_HALF && "many-classes" },
      matrixCard(model),
      beside,
      thresholdCard(model),
      breakdowns,
    ),
    h("div.cards", {}, labelling),
  );
}
