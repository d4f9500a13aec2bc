// The status page: asks the daemon again and again, and draws what it last answered.

import { alertKey, alertList } from "./alerts.js";
import { h, renderer } from "./dom.js";
import { eventsSection, firstEventCard } from "./events.js";
import { byUrgency, fleetCard, isSameSeries, quietHealth } from "./fleet.js";
import { clockTime, duration, moment } from "./format.js";
import { modelSection } from "./model.js";
import { badge, masthead, notice, numberColumn, tabs } from "./parts.js";
import { chosen, follow, linkTo, remember } from "./choices.js";
import { chosenThreshold } from "./threshold.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10000;
const REST_PER_WORK = 4; // A page left open takes at most a fifth of a busy daemon's time.
const BASE = location.origin + location.pathname; // Without any password, which fetch refuses.

const render = renderer(document.getElementById("page"));
let view = null; // One round of answers.
let trouble = null; // Why the last round failed.
let isPaused = false;
let round, timer;

async function ask(path, signal) {
  const response = await fetch(new URL(`api/v1/${path}`, BASE), { signal });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `the answer was status ${response.status}`), {
    status: response.status,
  });
}

function modelRows(task, window) {
  return task.models.map((series) => {
    const scores = series.windows[window];
    const alerts = task.alerts.filter((alert) => isSameSeries(series, alert)).length;
    const calm = task.problem ? ["warn", "stale"] : quietHealth(scores);
    const href = linkTo({ task: task.name, model: series.model, version: series.version, window });
    return { ...series, ...scores, alerts, href, health: alerts ? ["bad", "firing"] : calm };
  });
}

/** Fills in what the address leaves out, and keeps to it, so that the page never jumps by itself. */
function select(tasks) {
  const urgent = tasks.find((task) => task.alerts.length) ?? tasks[0];
  const task = chosen.task == null ? urgent : tasks.find(({ name }) => name === chosen.task);
  if (!task) return { missing: `There is no task ${chosen.task}.` };
  const middle = task.windows[Math.floor((task.windows.length - 1) / 2)];
  const window = task.windows.includes(chosen.window) ? chosen.window : middle;
  const rows = modelRows(task, window);
  const fits = (row) =>
    ["model", "version"].every((key) => chosen[key] == null || chosen[key] === row[key]);
  const series = byUrgency(rows).find(fits);
  remember({
    task: task.name,
    ...(series && { model: series.model, version: series.version }),
    window,
  });
  const missing =
    !series &&
    chosen.model != null &&
    !task.problem &&
    `${task.name} has no model ${chosen.model} ${chosen.version ?? ""}: it may have been retired.`;
  return { task, window, rows, series, missing };
}

async function gather(signal) {
  const { tasks } = await ask("tasks", signal);
  const next = { tasks, ...select(tasks), at: Date.now() };
  const { task, series, window } = next;
  if (!task?.events.predictions) return next; // Its state is not open yet.
  const asked = chosenThreshold();
  const query =
    series && new URLSearchParams({ model: series.model, version: series.version, window });
  if (asked != null) query?.set("threshold", asked);
  const [model, recent] = await Promise.allSettled([
    query && ask(`tasks/${task.name}/evaluation?${query}`, signal),
    ask(`tasks/${task.name}/rejections`, signal),
  ]);
  // One model's failure must not hide the alerts.
  const failure = model.reason ?? recent.reason;
  if (failure && !failure.status) throw failure;
  if (failure) next.missing = `Part of this page could not be had: ${failure.message}.`;
  return {
    ...next,
    model: model.value && { ...model.value, asked },
    rejections: recent.value?.rejections,
  };
}

async function refresh() {
  clearTimeout(timer);
  round?.abort();
  const mine = (round = new AbortController());
  const began = performance.now();
  try {
    const next = await gather(AbortSignal.any([mine.signal, AbortSignal.timeout(TIMEOUT_MS)]));
    if (mine.signal.aborted) return;
    [view, trouble] = [next, null];
  } catch (error) {
    if (mine.signal.aborted) return;
    trouble = error.status ? error.message : "it does not answer";
  }
  const restMs = trouble ? 0 : REST_PER_WORK * (performance.now() - began);
  if (!isPaused)
    timer = setTimeout(refresh, Math.max(REFRESH_MS, restMs, document.hidden * 5 * REFRESH_MS));
  draw();
}

function togglePause() {
  isPaused = !isPaused;
  clearTimeout(timer);
  if (isPaused) round.abort();
  else refresh();
  draw();
}

function taskTabs() {
  const content = ({ name, alerts, problem }) => [
    name,
    alerts.length > 0 && badge("bad", `${alerts.length} firing`),
    problem && badge("warn", "stale"),
  ];
  const tab = (task) => ({
    href: linkTo({ task: task.name }),
    isCurrent: task === view.task,
    content: content(task),
  });
  return tabs("Tasks", view.tasks.map(tab));
}

function liveness() {
  if (trouble) return ["bad", "Offline"];
  if (isPaused) return ["warn", "Paused"];
  return view ? ["good", "Live"] : ["", "Loading"];
}

function pulse() {
  const [tone, state] = liveness();
  return h(
    "div.pulse.end",
    {},
    h("span", { class: tone, role: "status" }, state),
    view && h("span.muted", {}, `${clockTime(view.at)} UTC`),
    h("button", { type: "button", onclick: togglePause }, isPaused ? "Resume" : "Pause"),
  );
}

function taskSections({ task, window, rows, series, model, rejections }) {
  const windowTab = (name) => ({
    href: linkTo({ ...chosen, window: name }),
    isCurrent: name === window,
    content: name,
  });
  const age = ({ last_predicted_at: at }) => {
    const seconds = at && (Date.parse(task.clock) - Date.parse(at)) / 1000;
    return at && seconds < 2 ? "now" : [duration(seconds), at && " ago"];
  };
  const aside = [
    task.positive == null ? "macro averages over" : "over",
    tabs("Window", task.windows.map(windowTab)),
  ];
  const period = model && `${moment(model.window.start)} to ${moment(model.window.end)} UTC`;
  return [
    rejections && firstEventCard(task, BASE),
    rows.length > 0 &&
      fleetCard(rows, series, aside, numberColumn("Last prediction", age, "optional")),
    model && modelSection(model, period),
    rejections && eventsSection(task, rejections),
  ];
}

function content() {
  const { tasks, task, model, missing } = view;
  // The chosen model's own list has the fresher causes.
  const fresher = (alert) =>
    model?.alerts.find((own) => alertKey({ ...own, task: model.task }) === alertKey(alert));
  const alerts = tasks
    .flatMap(({ name, alerts }) => alerts.map((alert) => ({ ...alert, task: name })))
    .map((alert) => ({ ...alert, ...fresher(alert) }));
  const linkOf = ({ task, model, version, window, class: name }) =>
    linkTo({ task, model, version, window: window ?? chosen.window, class: name });
  const news = trouble ? "Offline" : alerts.length && `${alerts.length} firing`;
  document.title = [news, task?.name, "recallwatch"].filter(Boolean).join(" · ");
  return [
    task?.problem &&
      notice(
        "warn",
        "These figures are not current:",
        task.problem,
        ".",
        task.clock && ` Events are counted up to ${moment(task.clock)} UTC.`,
      ),
    alertList(alerts, linkOf),
    missing && notice("warn", null, missing),
    task && taskSections(view),
  ];
}

/** A page that failed to draw would go on showing its old figures as live. */
function contentOrFault() {
  try {
    return content();
  } catch (error) {
    reportError(error);
    return notice(
      "bad",
      "The daemon's answer cannot be drawn.",
      "If it was upgraded, reload this page.",
    );
  }
}

function draw() {
  const lost =
    trouble &&
    notice(
      "bad",
      "Lost the daemon:",
      trouble,
      ". ",
      view && `What is shown is from ${moment(view.at)} UTC. `,
      !isPaused && "Trying again.",
    );
  render(
    masthead(null, view && taskTabs(), pulse()),
    h("div.lost", { role: "alert" }, lost),
    h("main.stack", { class: trouble && "outdated" }, view && contentOrFault()),
  );
}

follow(draw, refresh);
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
draw();
refresh();
