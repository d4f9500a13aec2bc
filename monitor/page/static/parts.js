// The small pieces that every section is built from.

import { h } from "./dom.js";
import { DASH, interval, ratio, seriesName } from "./format.js";

export function masthead(subtitle, ...rest) {
  const logo = h("span.logo", {}, h("i"), h("i"), h("i"), h("i"));
  const brand = h("h1", {}, logo, "recallwatch", subtitle && h("span.muted", {}, subtitle));
  return h("header.masthead", {}, h("div.bar", {}, brand, rest));
}

/** `name` is the card's identity and its class. */
export function card(name, title, aside, ...body) {
  const head = h("header", {}, h("h3", {}, title), h("div.aside", {}, aside));
  return h("section.card", { key: name, class: name, "aria-label": title }, head, body);
}

/** A part of the page, under its heading. */
export function section(name, heading, ...body) {
  return h("section", { "aria-label": name }, h("header.heading", {}, heading), body);
}

export const badge = (tone, text) => h("span.badge", { class: tone }, text);
export const remark = (...text) => h("p.remark", {}, text);

export function notice(tone, title, ...text) {
  return h("p.notice", { class: tone }, title && h("strong", {}, title, " "), text);
}

/** Pairs of a name and a figure. */
export function facts(pairs) {
  const fact = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl.facts", {}, pairs.filter(Boolean).map(fact));
}

/** A kind of bad input, with where it was found. Each example has a `place` and a `detail`. */
export function problemItem(key, title, aside, examples) {
  const example = ({ place, detail }) => h("li", {}, h("span.muted", {}, place), " ", detail);
  const [first, ...rest] = examples.map(example);
  return h(
    "li.problem",
    { key },
    h("p", {}, h("strong", {}, title), h("span.muted", {}, aside)),
    h("ul", {}, first),
    rest.length > 0 && h("details", {}, h("summary", {}, "More examples"), h("ul", {}, rest)),
  );
}

export function tabs(name, items) {
  const tab = ({ href, isCurrent, content }) =>
    h("a", { href, "aria-current": isCurrent ? "true" : null }, content);
  return h("nav.tabs", { "aria-label": name }, items.map(tab));
}

export function picker(name, texts, index, onPick) {
  const onchange = (event) => onPick(event.target.selectedIndex);
  const options = texts.map((text) => h("option", {}, text));
  return h("select", { "aria-label": name, selectedIndex: index, onchange }, options);
}

/** A model's name, with its version in a quieter voice. */
export const seriesTitle = (series) => [
  series.model,
  h("span.muted", {}, seriesName(series).slice(series.model.length)),
];

export const textColumn = (name, cell) => ({ name, cell });
export const numberColumn = (name, cell, kind) => ({ name, cell, kind: `number ${kind ?? ""}` });
export const ratioColumn = (name, metric, kind) =>
  numberColumn(name, (row) => ratio(row[metric]), kind);
export const gaugeColumn = (name, metric) =>
  numberColumn(name, (row) => gauge(row[metric], row.intervals?.[metric]));

/** The first column names the row. */
export function table(columns, rows, propsOf = () => ({})) {
  columns = columns.filter(Boolean);
  const heading = ({ name, kind }) => h("th", { scope: "col", class: kind }, name);
  const cellsOf = (row) =>
    columns.map(({ cell, kind }, index) =>
      index
        ? h("td", { class: kind }, cell(row))
        : h("th", { scope: "row", class: kind }, cell(row)),
    );
  const head = h("thead", {}, h("tr", {}, columns.map(heading)));
  const body = rows.map((row) => h("tr", propsOf(row), cellsOf(row)));
  return h("div.scroll", {}, h("table.rows", {}, head, h("tbody", {}, body)));
}

/** A ratio, and its place and interval on a scale from 0 to 1. */
export function gauge(value, bounds, write = ratio) {
  if (value == null) return DASH;
  const [lower, upper] = bounds ?? [value, value];
  const scale = h("span.scale", { "--at": value, "--lower": lower, "--upper": upper });
  const title = bounds && `95% interval ${interval(bounds)}`;
  return h("span.gauge", { title }, scale, h("span", {}, write(value)));
}
