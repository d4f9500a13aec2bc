// What has become of a task's events, and how to send the first.

import { h } from "./dom.js";
import { capital, count, moment, plural, words } from "./format.js";
import { card, facts, problemItem, remark, section } from "./parts.js";

const STREAMS = ["predictions", "labels"];
const OUTCOMES = "accepted duplicate revised deleted filtered invalid joined waiting expired";

function streamCard(task, stream) {
  const source = task.topics[stream] ? `from the topic ${task.topics[stream]}` : "over HTTP";
  const counts = task.events[stream];
  const outcomes = OUTCOMES.split(" ").map((name) => [capital(name), count(counts[name])]);
  return card(`stream ${stream}-in`, `${capital(stream)} received`, source, facts(outcomes));
}

function placeOf({ topic, partition, offset, index }) {
  return topic == null
    ? `index ${index} of a request`
    : `${topic}, partition ${partition}, offset ${offset}`;
}

function rejectionsCard(task, recent) {
  const item = (stream, cause, total) => {
    const seen = recent.find((kind) => kind.stream === stream && kind.cause === cause);
    const when = seen ? `last at ${moment(seen.last_at)}` : "none since the last start";
    const examples = seen?.examples.map((example) => ({ ...example, place: placeOf(example) }));
    const title = `${capital(stream)}: ${words(cause)}`;
    return problemItem(stream + cause, title, `${count(total)} in all, ${when}`, examples ?? []);
  };
  const items = STREAMS.flatMap((stream) =>
    Object.entries(task.rejected[stream] ?? {})
      .filter(([, total]) => total)
      .map(([cause, total]) => item(stream, cause, total)),
  );
  return card(
    "rejections",
    "Rejected events",
    items.length > 0 && plural(items.length, "cause"),
    items.length ? h("ul", {}, items) : remark("No event has been rejected."),
  );
}

export function eventsSection(task, recent) {
  const heading = [h("h2", {}, "Events"), h("span.muted", {}, `of all models of ${task.name}`)];
  const streams = STREAMS.map((stream) => streamCard(task, stream));
  return section("Events", heading, h("div.cards", {}, streams, rejectionsCard(task, recent)));
}

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** For each stream that has had no event. `base` is the daemon's address as the reader has it. */
export function firstEventCard(task, base) {
  const silent = STREAMS.filter((stream) => !task.events[stream]?.accepted);
  if (!silent.length) return null;
  const name = task.positive ?? task.classes[0];
  const events = {
    predictions: { id: "a1", model: "first", prediction: name },
    labels: { id: "a1", label: name },
  };
  const step = (stream) => {
    const [topic, event] = [task.topics[stream], JSON.stringify(events[stream])];
    const url = new URL(`api/v1/tasks/${task.name}/${stream}`, base).href;
    const what = stream === "labels" ? "a true class, under its prediction's id" : "a prediction";
    return [
      h(
        "p",
        {},
        topic ? ["Produce ", what, " to the topic ", h("b", {}, topic), ":"] : `Send ${what}:`,
      ),
      h("pre", {}, topic ? event : `curl ${shellQuoted(url)} -d ${shellQuoted(event)}`),
    ];
  };
  return card(
    "first-event",
    `Waiting for the first ${silent[0].slice(0, -1)}`,
    null,
    silent.map(step),
    remark(
      "These are the default field names; use your own if the config maps others. ",
      silent.some((stream) => !task.topics[stream]) && [
        "If the config has a web.token, add ",
        h("code", {}, '-H "Authorization: Bearer $TOKEN"'),
        ".",
      ],
    ),
  );
}
