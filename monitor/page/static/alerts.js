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
const ALERT_IDENTITY = [
  "task",
  "alert",
  "model",
  "version",
  "class",
  "segment",
  "segment_value",
  "window",
];

export const alertKey = (alert) => JSON.stringify(ALERT_IDENTITY.map((part) => alert[part]));
export const isFiring = (alert) => !alert.resolved && !alert.resolved_at;

function evidence(alert) {
  return [
    [alert.task, alert.alert].filter(Boolean).join(": "),
    alert.began_at && `began about ${moment(alert.began_at)}`,
    alert.fired_at && `fired ${moment(alert.fired_at)}`,
    alert.pairs != null && `after ${plural(alert.pairs, "pair")}`,
    alert.resolved_at && `resolved ${moment(alert.resolved_at)}`,
    alert.trials > 0 && `${count(alert.hits)} of ${count(alert.trials)} as it fired`,
    alert.interval && `95% interval ${interval(alert.interval)}`,
  ];
}

function alertItem(alert, href) {
  const { cause } = alert;
  const tone = !isFiring(alert) ? "" : alert.severity === "critical" ? "bad" : "warn";
  return h(
    "li.alert",
    { class: tone, key: isFiring(alert) ? alertKey(alert) : null },
    h(
      "div",
      {},
      h(
        "p.summary",
        {},
        badge(tone, isFiring(alert) ? alert.severity : "resolved"),
        href ? h("a", { href }, alert.summary) : alert.summary,
      ),
      h(
        "p.items",
        {},
        evidence(alert)
          .filter(Boolean)
          .map((item) => h("span", {}, item)),
      ),
    ),
    cause &&
      h(
        "p.cause",
        {},
        h("strong", {}, "Likely cause: ", CAUSES[cause.kind] ?? cause.kind, ". "),
        cause.summary,
      ),
  );
}

export function alertList(alerts, linkOf = () => null) {
  if (!alerts.length) return null;
  const rank = (alert) => (!isFiring(alert) ? 2 : alert.severity === "critical" ? 0 : 1);
  alerts = alerts.toSorted((a, b) => rank(a) - rank(b));
  const list = (some) =>
    h(
      "ul.stack",
      {},
      some.map((alert) => alertItem(alert, linkOf(alert))),
    );
  const rest = alerts.slice(SHOWN_AT_ONCE);
  return h(
    "section.alerts.stack",
    { "aria-label": "Alerts" },
    list(alerts.slice(0, SHOWN_AT_ONCE)),
    rest.length > 0 &&
      h("details", {}, h("summary", {}, plural(rest.length, "more alert")), list(rest)),
  );
}
