// The three headline ratios, each over time.

import { h } from "./dom.js";
import { axisTime, capital, entry, interval, plural, ratio } from "./format.js";
import { card } from "./parts.js";
import {
  band,
  dot,
  legend,
  level,
  line,
  nearest,
  plot,
  pointerAt,
  ratioAxis,
  stretch,
  upright,
} from "./plots.js";
import { note, passing } from "./choices.js";

const TRENDS = ["recall", "precision", "specificity"];
const inPlot = (x) => Math.min(1, Math.max(0, x));

/** A window's buckets lie along the clock. */
function windowTimeline({ chunks, window }) {
  const [start, end] = [window.start, window.end].map(Date.parse);
  const at = (time) => (Date.parse(time) - start) / (end - start);
  const slots = chunks.map((chunk) => ({
    chunk,
    x: (at(chunk.start) + at(chunk.end)) / 2,
    id: chunk.start,
    name: axisTime(chunk.start, end - start),
  }));
  return {
    slots,
    ticks: [0, 0.5, 1].map((x) => [x, axisTime(start + x * (end - start), end - start)]),
    placeAlert: (alert) => [at(alert.fired_at), 1],
  };
}

/** A report's chunks are evenly spaced, and may have no times. */
function reportTimeline({ chunks }) {
  const spanMs = Date.parse(chunks.at(-1)?.end) - Date.parse(chunks[0]?.start);
  let seen = 0;
  const slots = chunks.map((chunk, index) => ({
    chunk,
    x: chunks.length > 1 ? index / (chunks.length - 1) : 0.5,
    id: index,
    name: chunk.start ? axisTime(chunk.start, spanMs) : `chunk ${index + 1}`,
    seen: (seen += chunk.pairs),
  }));
  const reaching = (isReached) => slots.find(isReached)?.x ?? 1;
  const at = (time) => reaching(({ chunk }) => Date.parse(chunk.end) >= Date.parse(time));
  const placeAlert = (alert) => {
    if (alert.fired_at) return [at(alert.fired_at), alert.resolved_at ? at(alert.resolved_at) : 1];
    return Array(2).fill(reaching((slot) => slot.seen >= alert.pairs));
  };
  const labelled = new Set(
    [slots[0], slots[Math.floor(slots.length / 2)], slots.at(-1)].filter(Boolean),
  );
  return { slots, ticks: [...labelled].map(({ x, name }) => [x, name]), placeAlert };
}

/** The pointer or the arrow keys move one cursor through all three plots. */
function cursorControls(slots) {
  const show = (slot) => note("cursor", slot?.id ?? null);
  return {
    tabindex: 0,
    onpointermove(event) {
      const [x] = pointerAt(event);
      show(nearest(slots, (slot) => Math.abs(slot.x - x)));
    },
    onkeydown(event) {
      const now = slots.findIndex((slot) => slot.id === passing.cursor);
      const last = slots.length - 1;
      const next = { ArrowLeft: now < 0 ? last : now - 1, ArrowRight: now + 1, Home: 0, End: last }[
        event.key
      ];
      if (next == null || event.altKey) return;
      event.preventDefault();
      show(slots[Math.min(last, Math.max(0, next))]);
    },
    onpointerleave: (event) => event.pointerType === "touch" || show(null),
    onblur: () => show(null),
  };
}

function trendCard(model, timeline, metric, className) {
  const scoresOf = (scores) => (className == null ? scores : entry(scores?.classes, className));
  const figuresOf = (scores) => ({
    value: scoresOf(scores)?.[metric],
    bounds: scoresOf(scores)?.intervals?.[metric],
    estimate: scoresOf(scores.estimated)?.[metric],
  });
  const isMine = (rule) =>
    rule.metric === metric && !rule.segment && rule.class === (className ?? model.positive);
  const alerts = model.alerts.filter(isMine);
  const baseline = model.baselines.find(isMine)?.value;
  const floor = alerts.find((alert) => alert.floor != null)?.floor;
  const slots = timeline.slots.map((slot) => ({ ...slot, ...figuresOf(slot.chunk) }));
  const axis = ratioAxis([
    baseline,
    floor,
    ...slots.flatMap((p) => [p.value, p.estimate, ...(p.bounds ?? [])]),
  ]);
  const trace = (key) => slots.map((p) => (p[key] == null ? null : [p.x, axis.place(p[key])]));
  const spans = alerts.map(timeline.placeAlert).filter(([from]) => from <= 1);
  const cursor = slots.find((slot) => slot.id === passing.cursor);
  const whole = figuresOf(model.total);
  const isAverage = model.positive == null && className == null;

  const picture = plot(
    {
      "aria-label": `${metric} over time; the arrow keys read out each point`,
      ...cursorControls(slots),
    },
    timeline.ticks,
    axis.ticks,
    spans.map(([from, to]) => [
      stretch("firing", inPlot(from), inPlot(to)),
      from >= 0 && upright("fired", from),
    ]),
    band(slots.map((p) => (p.bounds ? [p.x, ...p.bounds.map(axis.place)] : null))),
    baseline != null && level("baseline", axis.place(baseline)),
    floor != null && level("floor", axis.place(floor)),
    line("estimate", trace("estimate")),
    line("measured", trace("value")),
    cursor && upright("cursor", cursor.x),
    cursor?.value != null && dot("measured", [cursor.x, axis.place(cursor.value)], 3.5),
  );
  const key = legend([
    slots.some((slot) => slot.bounds) && ["band", "95% interval"],
    baseline != null && ["baseline", `baseline ${ratio(baseline)}`],
    floor != null && ["floor", `floor ${ratio(floor)}`],
    slots.some((slot) => slot.estimate != null) && ["estimate", "estimated"],
    spans.length > 0 && ["firing", "firing"],
  ]);
  const headline = h(
    "p.headline",
    { class: model.window && alerts.length > 0 && "bad" },
    h("b", {}, ratio(whole.value)),
    h("span.muted", {}, isAverage ? "macro average" : whole.bounds && interval(whole.bounds)),
  );
  const estimate =
    whole.estimate != null && h("span", {}, "estimated ", h("b", {}, ratio(whole.estimate)));
  const footer = h(
    "p.readout",
    {},
    h("span", { "aria-live": "polite" }, cursor && readout(cursor)),
    key,
  );
  const title = className == null ? capital(metric) : `${capital(metric)} of ${className}`;
  return card(`trend ${metric}`, title, estimate, headline, picture, footer);
}

function readout({ name, value, bounds, estimate, chunk }) {
  const details = [
    bounds && interval(bounds),
    estimate != null && `estimated ${ratio(estimate)}`,
    plural(chunk.pairs, "pair"),
  ];
  return [name, " ", h("b", {}, ratio(value)), " ", details.filter(Boolean).join(", ")];
}

/** With no `className`, they are the positive class's ratios, or else the macro averages. */
export function trendCards(model, className) {
  const timeline = model.window ? windowTimeline(model) : reportTimeline(model);
  return TRENDS.map((metric) => trendCard(model, timeline, metric, className));
}
