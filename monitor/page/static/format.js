// Numbers and times as text. Whatever is undefined is a dash.

export const DASH = "–";
const orDash = (write) => (value) => (value == null ? DASH : write(value));
const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const UNITS_S = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** With more digits near the ends, so that only 0 reads as 0 and only 1 as 1. */
export const ratio = orDash((value) => {
  const room = Math.min(Math.abs(value), Math.abs(1 - value)) || 1;
  return value.toFixed(Math.min(9, Math.max(3, Math.ceil(-Math.log10(room)))));
});
export const interval = orDash(([lower, upper]) => `${ratio(lower)} to ${ratio(upper)}`);
export const count = orDash((value) => GROUPED.format(value));
export const brief = orDash((value) => String(Number(value.toPrecision(4))));
export const percent = orDash((share) => {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`;
});
export const duration = orDash((seconds) => {
  const [unit, size] = UNITS_S.find(([, size]) => seconds >= 2 * size) ?? ["ms", 0.001];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))}${unit}`;
});
export const clockTime = orDash((time) => new Date(time).toISOString().slice(11, 19));
export const moment = orDash(
  (time) => `${new Date(time).toISOString().slice(0, 10)} ${clockTime(time)}`,
);

/** As much of a time as tells it apart on an axis of this span. */
export function axisTime(time, spanMs) {
  const hours = spanMs / 3600e3;
  const [from, to] =
    hours < 0.5 ? [11, 19] : hours < 20 ? [11, 16] : hours < 240 ? [5, 16] : [0, 10];
  return moment(time).slice(from, to);
}

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const seriesName = ({ model, version }) =>
  version === "default" ? model : `${model} ${version}`;

/** A lookup that a class named "constructor" cannot fool. */
export const entry = (table, name) => (table && Object.hasOwn(table, name) ? table[name] : null);
