// Plots that stretch to their box. A position is a share of the box, from its lower left corner.

import { h } from "./dom.js";

const across = (x) => `${(100 * x).toFixed(2)}%`;
const down = (y) => across(1 - y);
const corner = ([x, y]) => `${(1000 * x).toFixed(1)},${(1000 * (1 - y)).toFixed(1)}`;
const STEPS = [0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25];
const MOST_STEPS = 4;

/** A round stretch of the range from 0 to 1 that holds these ratios. */
export function ratioAxis(values) {
  const known = values.filter((value) => value != null);
  const least = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  const most = known.reduce((a, b) => Math.max(a, b), known[0] ?? 1);
  const [low, high] =
    least < most ? [least, most] : [Math.max(0, least - 0.1), Math.min(1, most + 0.1)];
  const step = STEPS.find((size) => Math.ceil(high / size) - Math.floor(low / size) <= MOST_STEPS);
  const first = Math.floor(low / step);
  const steps = Math.ceil(high / step) - first;
  const digits = String(step).length - 2;
  const ticks = Array.from({ length: steps + 1 }, (_, n) => [
    n / steps,
    ((first + n) * step).toFixed(digits),
  ]);
  return { ticks, place: (value) => (value / step - first) / steps };
}

export function plot(props, xTicks, yTicks, ...marks) {
  const anchor = (x) => (x < 0.05 ? "start" : x > 0.95 ? "end" : "middle");
  const below = ([x, label]) =>
    h("text", { x: across(x), y: "100%", dy: 16, "text-anchor": anchor(x) }, label);
  const beside = ([y, label]) =>
    h("text", { x: -7, y: down(y), dy: 3.5, "text-anchor": "end" }, label);
  const grid = yTicks.map(([y]) => level("grid", y));
  const layers = [[grid, yTicks.map(beside), xTicks.map(below)], ...marks];
  const groups = layers.map((layer) => h("g", {}, layer));
  return h("div.plot", {}, h("svg", { role: "img", ...props }, groups));
}

/** Where the pointer is, in the plot that the event belongs to. */
export function pointerAt(event) {
  const box = event.currentTarget.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
}

export const nearest = (items, distance) =>
  items.reduce((a, b) => (distance(b) < distance(a) ? b : a), items[0]);

/** The stretches between the gaps, which are null. */
function runs(points) {
  const found = [[]];
  for (const point of points) {
    if (point) found.at(-1).push(point);
    else found.push([]);
  }
  return found.filter((run) => run.length);
}

function shape(kind, outlines) {
  const d = outlines.map((run) => `M${run.map(corner).join("L")}`).join("");
  const box = { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": true };
  return h("svg", box, h("path", { class: kind, d }));
}

/** A line through [x, y] points. One that stands between two gaps is a dot. */
export function line(kind, points) {
  const lone = runs(points).filter((run) => run.length === 1);
  return [shape(`line ${kind}`, runs(points)), lone.map(([point]) => dot(kind, point, 2))];
}

/** A band through [x, lower, upper] points. One that stands between two gaps is a whisker. */
export function band(points) {
  const edge = (run, side) => run.map((point) => [point[0], point[side]]);
  const outlines = runs(points).map((run) => [...edge(run, 2), ...edge(run, 1).reverse()]);
  const wide = outlines.filter((outline) => outline.length > 2);
  const lone = outlines.filter((outline) => outline.length === 2);
  return [shape("band", wide), shape("whisker", lone)];
}

export const dot = (kind, [x, y], r) => h("circle", { class: kind, cx: across(x), cy: down(y), r });
export const level = (kind, y) => h("line", { class: kind, x2: "100%", y1: down(y), y2: down(y) });
export const upright = (kind, x) =>
  h("line", { class: kind, x1: across(x), x2: across(x), y2: "100%" });
export const stretch = (kind, from, to) =>
  h("rect", { class: kind, x: across(from), width: across(to - from), height: "100%" });

/** Pairs of the kind of a mark and its meaning. */
export function legend(items) {
  const item = ([kind, text]) => h("span", {}, h("i", { class: kind }), text);
  return h("span.legend", {}, items.filter(Boolean).map(item));
}
