// A report on files, drawn from the JSON that its own page holds.

import { alertList } from "./alerts.js";
import { h, renderer } from "./dom.js";
import { byUrgency, fleetCard, isSameSeries, quietHealth } from "./fleet.js";
import { capital, moment, plural, words } from "./format.js";
import { modelSection } from "./model.js";
import { card, masthead, notice, problemItem, remark, section } from "./parts.js";
import { chosen, follow, linkTo } from "./choices.js";

const report = JSON.parse(document.getElementById("report").textContent);
const render = renderer(document.getElementById("page"));

function reportRow(model) {
  const alerts = model.alerts.length;
  const calm = quietHealth(model.total);
  const series = { model: model.model, version: model.version };
  return {
    ...model.total,
    ...series,
    alerts,
    href: linkTo(series),
    health: alerts ? ["bad", plural(alerts, "alert")] : calm,
  };
}

function inputCard({ stream, file, rows, problems }, index) {
  const item = ({ problem, rows, summary, examples }) =>
    problemItem(problem, capital(words(problem)), `${plural(rows, "row")}: ${summary}`, examples);
  return card(
    `input file-${index}`,
    capital(stream),
    `${plural(rows, "row")} of ${file}`,
    problems.length ? h("ul", {}, problems.map(item)) : remark("No row had a problem."),
  );
}

function draw() {
  const rows = report.models.map(reportRow);
  const selected = rows.find((row) => isSameSeries(row, chosen)) ?? byUrgency(rows)[0];
  const model = report.models.find((model) => isSameSeries(model, selected));
  const period = report.start && `${moment(report.start)} to ${moment(report.end)} UTC`;
  const files = [...new Set(report.inputs.map(({ file }) => file))].join(", ");
  const notes = report.notes.map((text) => notice("", null, text));
  const inputs = h("div.cards", {}, report.inputs.map(inputCard));
  render(
    masthead(report.task ? `report on ${report.task}` : "report", h("span.muted.end", {}, files)),
    h(
      "main.stack",
      {},
      h("div.stack", {}, notes),
      fleetCard(rows, selected, model.positive == null && "macro averages"),
      alertList([...report.alerts, ...model.alerts]),
      modelSection(model, period),
      section("Files", h("h2", {}, "Files"), inputs),
    ),
  );
}

document.title = "recallwatch report";
follow(draw, draw);
draw();
