// A slider that moves the matrix along the precision-recall curve.

import { h } from "./dom.js";
import { brief, count, ratio } from "./format.js";
import { matrixTable } from "./matrix.js";
import { card, facts, remark } from "./parts.js";
import { dot, legend, line, nearest, plot, pointerAt } from "./plots.js";
import { choose, chosen } from "./choices.js";

const UNIT_TICKS = [0, 0.5, 1].map((at) => [at, String(at)]);

function pointsOf(curve) {
  const keys = Object.keys(curve);
  return curve.threshold.map((_, index) =>
    Object.fromEntries(keys.map((key) => [key, curve[key][index]])),
  );
}

function curvePlot(title, [xKey, yKey], points, { current }, shown) {
  const place = (point) =>
    point[xKey] == null || point[yKey] == null ? null : [point[xKey], point[yKey]];
  const pick = (event) => {
    if (event.type === "pointermove" && !event.buttons) return;
    const [x, y] = pointerAt(event);
    const distance = (point) => Math.hypot(point[xKey] - x, point[yKey] - y);
    choose({ threshold: nearest(points.filter(place), distance).threshold });
  };
  const picture = plot(
    { "aria-label": title, onclick: pick, onpointermove: pick },
    UNIT_TICKS,
    UNIT_TICKS,
    line("measured", points.map(place)),
    place(current) && dot("current", place(current), 6),
    place(shown) && dot("measured", place(shown), 4),
  );
  return h("figure", {}, h("figcaption", {}, title), picture);
}

export function chosenThreshold() {
  const threshold = Number.parseFloat(chosen.threshold);
  return Number.isFinite(threshold) ? threshold : null;
}

/** `asked` is the threshold that the daemon was asked about, as the curve may have no point there. */
export function thresholdCard({ thresholds, classes, positive, total, asked }) {
  if (!thresholds) return null;
  const points = pointsOf(thresholds.curve);
  const wanted = chosenThreshold();
  const indexFrom = (threshold) => {
    const index = points.findIndex((point) => point.threshold >= threshold);
    return index < 0 ? points.length - 1 : index;
  };
  const isAnswered = thresholds.chosen && [asked, thresholds.chosen.threshold].includes(wanted);
  const moved = isAnswered ? thresholds.chosen : points[indexFrom(wanted)];
  const shown = wanted == null ? thresholds.current : moved;

  const preset = (text, point) =>
    point &&
    h("button", { type: "button", onclick: () => choose({ threshold: point.threshold }) }, text);
  const presets = [
    preset("As the model acts", { threshold: null }),
    preset("Least cost", thresholds.least_cost),
    preset("Target recall", thresholds.target_recall),
    asked == null && preset("Chosen", thresholds.chosen),
  ];
  const slider = h(
    "label.slider",
    {},
    h("span", {}, "Flag scores from ", h("b", {}, brief(shown.threshold))),
    h("input", {
      type: "range",
      max: points.length - 1,
      value: indexFrom(shown.threshold),
      "aria-label": "Threshold",
      "aria-valuetext": `${brief(shown.threshold)}: recall ${ratio(shown.recall)}, precision ${ratio(shown.precision)}`,
      oninput: (event) => choose({ threshold: points[event.target.value].threshold }),
    }),
  );
  const negative = classes.find((name) => name !== positive);
  const confusion = {
    [positive]: { [positive]: shown.tp, [negative]: shown.fn },
    [negative]: { [positive]: shown.fp, [negative]: shown.tn },
  };
  const figures = facts([
    ["Recall", ratio(shown.recall)],
    ["Precision", ratio(shown.precision)],
    ["Specificity", ratio(shown.specificity)],
    shown.cost != null && ["Cost", count(shown.cost)],
  ]);
  const curves = h(
    "div.curves",
    {},
    curvePlot("Precision by recall", ["recall", "precision"], points, thresholds, shown),
    curvePlot("Recall by false positive rate", ["fpr", "recall"], points, thresholds, shown),
    legend([
      ["current", `as the model acts, about ${brief(thresholds.current.threshold)}`],
      ["point", "this threshold"],
    ]),
  );
  const scored = shown.tp + shown.fn + shown.fp + shown.tn;
  const outcome = h(
    "div.outcome",
    {},
    slider,
    matrixTable(classes, confusion, positive),
    figures,
    scored < total.pairs &&
      remark(`Only the ${count(scored)} pairs that have a score are counted here.`),
  );
  return card("threshold", "With another threshold", presets, h("div.split", {}, outcome, curves));
}
