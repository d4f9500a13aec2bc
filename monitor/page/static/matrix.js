// The confusion matrix as a heat map.

import { h } from "./dom.js";
import { count, entry, plural } from "./format.js";
import { card, numberColumn, remark, table, textColumn } from "./parts.js";

const MOST_IN_TABLE = 10;
const MOST_ERRORS = 100;
const CELL = 13,
  MARGIN = 96,
  LABEL_LENGTH = 14;

/** The cells that are not empty. Each is shaded by its share of its actual class. */
function cellsOf(classes, confusion) {
  return classes.flatMap((actual, row) => {
    const counts = classes.map((predicted) => entry(entry(confusion, actual), predicted) ?? 0);
    const support = counts.reduce((a, b) => a + b);
    const cell = (pairs, column) => ({
      actual,
      row,
      column,
      pairs,
      predicted: classes[column],
      look: { class: row === column ? "right" : "wrong", "--heat": Math.sqrt(pairs / support) },
    });
    return counts.flatMap((pairs, column) => (pairs ? [cell(pairs, column)] : []));
  });
}

function nameOfCell(actual, predicted, positive) {
  return `${actual === predicted ? "true" : "false"} ${predicted === positive ? "positives" : "negatives"}`;
}

export function matrixTable(classes, confusion, positive) {
  if (positive != null) classes = [positive, ...classes.filter((name) => name !== positive)];
  const cells = cellsOf(classes, confusion);
  const cellAt = (actual, predicted) => {
    const cell = cells.find((cell) => cell.actual === actual && cell.predicted === predicted);
    const name = positive != null && h("small", {}, nameOfCell(actual, predicted, positive));
    return h("td", cell?.look ?? { class: "empty" }, h("span", {}, count(cell?.pairs ?? 0)), name);
  };
  const heading = (scope) => (name) => h("th", { scope, title: name }, name);
  const row = (actual) => {
    const counts = classes.map((predicted) => cellAt(actual, predicted));
    return h("tr", {}, heading("row")(actual), counts);
  };
  const head = h(
    "thead",
    {},
    h("tr", {}, h("td"), h("th.axis", { colspan: classes.length, scope: "colgroup" }, "predicted")),
    h("tr", {}, h("th.axis", { scope: "col" }, "actual"), classes.map(heading("col"))),
  );
  return h(
    "div.heat",
    { "--classes": classes.length },
    h("table", {}, head, h("tbody", {}, classes.map(row))),
  );
}

function matrixPicture(classes, cells) {
  const side = classes.length * CELL;
  const labels = (name, index) => {
    const short = name.length > LABEL_LENGTH ? `${name.slice(0, LABEL_LENGTH - 1)}…` : name;
    const y = (index + 0.75) * CELL;
    return [
      h("text", { x: -5, y, "text-anchor": "end" }, short),
      h("text", { x: 5, y, transform: "rotate(-90)" }, short),
    ];
  };
  const square = ({ actual, predicted, pairs, row, column, look }) =>
    h(
      "rect",
      { ...look, x: column * CELL, y: row * CELL, width: CELL - 1, height: CELL - 1, rx: 2 },
      h("title", {}, `${plural(pairs, "pair")}: actual ${actual}, predicted ${predicted}`),
    );
  const props = {
    viewBox: `${-MARGIN} ${-MARGIN} ${side + MARGIN} ${side + MARGIN}`,
    "--side": `${side + MARGIN}px`,
    role: "img",
    "aria-label": "Heat map of the confusion matrix. Its commonest errors follow as a table.",
  };
  const ground = h("rect.ground", { width: side, height: side });
  return h("div.heat", {}, h("svg", props, ground, classes.map(labels), cells.map(square)));
}

export function matrixCard({ classes, positive, total }) {
  const show = (...body) => card("matrix", "Confusion matrix", plural(total.pairs, "pair"), body);
  if (classes.length <= MOST_IN_TABLE) {
    return show(
      matrixTable(classes, total.confusion, positive),
      remark("Shaded by share of the actual class."),
    );
  }
  const cells = cellsOf(classes, total.confusion);
  const errors = cells.filter((cell) => cell.row !== cell.column).sort((a, b) => b.pairs - a.pairs);
  const columns = [
    textColumn("Actual", (cell) => cell.actual),
    textColumn("Mistaken for", (cell) => cell.predicted),
    numberColumn("Pairs", (cell) => count(cell.pairs)),
  ];
  return show(
    h("div.split", {}, matrixPicture(classes, cells), table(columns, errors.slice(0, MOST_ERRORS))),
    remark("Rows are actual classes, columns predicted. Shaded by share of the actual class."),
  );
}
