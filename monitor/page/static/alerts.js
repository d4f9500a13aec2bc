// Alerts, with their evidence and their causes.

import { h } from "./dom.js";
import { count, interval, moment, plural } from "./format.js";
import { badge } from "./parts.js";

const SHOWN_AT_ONCE = 3;
const CAUSES = {
  segment: "one segment",
  mix: "a change of mix",
  threshold: "the threshold",
  ranking: "the ranking",
  broad: "a broad fall",
};
const IDENTITY = "task alert model version class segment segment_value window".split(" ");

export const alertKey = (alert) => JSON.stringify(IDENTITY.map((part) => alert[part]));
export const isFiring = (alert) => !alert.resolved && !alert.resolved_at;

function evidence(alert) {
  const items = [
    [alert.task, alert.alert].filter(Boolean).join(": "),
    alert.began_at && `began about ${moment(alert.began_at)}`,
    alert.fired_at && `fired ${moment(alert.fired_at)}`,
    alert.pairs != null && `after ${plural(alert.pairs, "pair")}`,
    alert.resolved_at && `resolved ${moment(alert.resolved_at)}`,
    alert.trials > 0 && `${count(alert.hits)} of ${count(alert.trials)} as it fired`,
    alert.interval && `95% interval ${interval(alert.interval)}`,
  ];
  return items.filter(Boolean).map((item) => h("span", {}, item));
}

function likelyCause({ kind, summary }) {
  return h("p.cause", {}, h("strong", {}, `Likely cause: ${CAUSES[kind]}. `), summary);
}

function alertItem(alert, href) {
  const tone = !isFiring(alert) ? "" : alert.severity === "critical" ? "bad" : "warn";
  const state = badge(tone, isFiring(alert) ? alert.severity : "resolved");
  const summary = h("p.summary", {}, state, href ? h("a", { href }, alert.summary) : alert.summary);
  return h(
    "li.alert",
    { class: tone, key: isFiring(alert) ? alertKey(alert) : null },
    h("div", {}, summary, h("p.items", {}, evidence(alert))),
    alert.cause && likelyCause(alert.cause),
  );
}

export function alertList(alerts, linkOf = () => null) {
  if (!alerts.length) return null;
  const rank = (alert) => (!isFiring(alert) ? 2 : alert.severity === "critical" ? 0 : 1);
  const sorted = alerts.toSorted((a, b) => rank(a) - rank(b));
  const items = sorted.map((alert) => alertItem(alert, linkOf(alert)));
  const rest = items.splice(SHOWN_AT_ONCE);
  const more = h("summary", {}, plural(rest.length, "more alert"));
  return h(
    "section.alerts.stack",
    { "aria-label": "Alerts" },
    h("ul.stack", {}, items),
    rest.length > 0 && h("details", {}, more, h("ul.stack", {}, rest)),
  );
}
