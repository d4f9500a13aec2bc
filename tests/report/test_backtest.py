"""Alerts, outputs and exit codes."""

import json

import pytest

from monitor.report.progress import progress_bar
from tests.support.reports import at, only, traffic

OUTAGE = traffic(4000, lambda number: 0.2 if 2100 <= number < 2400 else 0.9)


def alerts(result):
    return [*result["alerts"], *result["models"][0]["alerts"]]


def test_an_alert_fires_within_a_step_of_when_each_row_is_judged(write, report):
    path = write("a.csv", traffic(400, lambda number: 0.1 if number >= 320 else 0.95))
    (exact,), (stepped,) = (alerts(report(path, step=step)) for step in (1, 25))
    assert 320 < exact["pairs"] <= stepped["pairs"] < exact["pairs"] + 25
    assert exact["fired_at"] == at(minutes=exact["pairs"] - 1)
    assert (exact["alert"], exact["resolved"], exact["resolved_at"]) == ("recall_drop", False, None)


@pytest.mark.parametrize("keys", [("time", "prediction", "label"), ("prediction", "label")])
def test_an_outage_that_is_over_within_one_step_is_still_reported(write, report, keys):
    (alert,) = alerts(report(write("a.csv", only(OUTAGE, *keys)), step=1000))
    assert (alert["pairs"], alert["resolved"]) == (3000, True)
    assert (alert["resolved_at"] is None) == ("time" not in keys)


def test_rows_of_one_time_are_judged_together(write, report):
    days = [traffic(1000, seed=day) for day in range(3)]
    rows = [
        row | {"time": at(days=number)}
        for number, day in enumerate(days)
        for row in sorted(day, key=lambda row: row["prediction"])
    ]
    assert alerts(report(write("a.csv", rows), "--no-ids", step=100)) == []


def test_a_floor_is_judged_often_enough_for_its_window(write, report):
    rule = "{metric: recall, below: 0.6, window: 4h}"
    config = write("config.yaml", f"tasks: {{fraud: {{windows: [4h], alerts: [{rule}]}}}}")
    (alert,) = alerts(report(write("a.csv", OUTAGE), "--config", config, step=4000))
    assert at(minutes=2100) < alert["fired_at"] < at(minutes=2400) < alert["resolved_at"]
    rows = only(traffic(300, lambda _: 0.3), "prediction", "label")
    (alert,) = alerts(report(write("a.csv", rows), "--config", config))
    assert alert["trials"] == sum(row["label"] for row in rows)


def test_a_floor_fires_on_the_fewest_errors_that_can_show_it(write, report):
    config = write("c.yaml", "tasks: {fraud: {alerts: [{metric: recall, below: 0.8}]}}")
    rows = [
        {"time": at(minutes=14 * n), "prediction": int(not 500 <= n < 505), "label": 1}
        for n in range(999)
    ]
    (alert,) = alerts(report(write("a.csv", rows), "--config", config))
    assert (alert["pairs"], alert["hits"], alert["trials"], alert["resolved"]) == (505, 0, 5, True)


def test_a_stall_fires_when_the_daemon_would_have_noticed(write, report):
    rows = traffic(900)
    labels = write("b.csv", only(rows[:600] + rows[700:], "id", "time", "label"))
    (alert,) = alerts(report(write("a.csv", rows), "--labels", labels, step=400))
    assert alert["alert"] == "labels_stalled"
    assert (alert["fired_at"], alert["pairs"]) == (at(minutes=604, milliseconds=1), 600)
    assert alert["resolved"]


def test_the_end_of_the_predictions_is_no_stop_but_a_gap_in_them_is(write, report):
    rows = [row | {"label_time": at(minutes=row["id"], hours=3)} for row in traffic(900)]
    for row in rows[-5:]:
        row["label_time"] = at(minutes=row["id"], days=2)
    assert alerts(report(write("a.csv", rows), step=100)) == []
    gapped = alerts(report(write("a.csv", rows[:600] + rows[700:]), step=100))
    assert [a["resolved"] for a in gapped if a["alert"] == "predictions_stopped"] == [True]


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("{feed: predictions_stopped}", 0),
        ("{feed: predictions_stopped, severity: critical}", 3),
        ("{metric: recall, below: 0.99, window: 1d, severity: warning}", 3),
    ],
)
def test_the_gate_passes_only_a_feed_s_warning(write, run, rule, code):
    rows, config = traffic(400), write("c.yaml", f"tasks: {{fraud: {{alerts: [{rule}]}}}}")
    path = write("a.csv", rows[:250] + rows[350:])
    result = run(path, "--config", config, "--step=100", "--fail-on-alert")
    assert (result[0], "ALERT" in result[1]) == (code, True)


def test_labels_that_are_not_in_yet_are_no_stall(write, report):
    rows = [row | {"label": ""} if row["id"] > 600 else row for row in traffic(900)]
    assert alerts(report(write("a.csv", rows), step=100)) == []


def test_exit_codes_tell_an_alert_from_a_fault(write, run):
    good, bad = write("good.csv", traffic(300)), write("bad.csv", OUTAGE)
    assert run(good, "--fail-on-alert")[0] == 0
    assert run(bad, "--step=500")[0] == 0
    code, output, errors = run(bad, "--step=500", "--fail-on-alert")
    assert (code, errors) == (3, "--fail-on-alert: recall_drop fired\n")
    assert "ALERT recall_drop fired at 2024-01-02 17:39:00, after 2,500 pairs; resolved" in output
    assert run(good.with_name("absent"), "--fail-on-alert")[0] == 1
    assert run(good, "--chunk=0")[0] == 2


def test_the_table_has_the_figures_and_no_control_characters(write, run):
    path = write("a.csv", "model,prediction,label\n" + "\x1b[2J,1,1\n" * 3 + "\x1b[2J,0,1\n")
    lines = [line.split() for line in run(path)[1].splitlines()]
    assert lines[0][:2] == ["Model", "\\x1b[2J,"]
    assert ["total", "4", "1.0000", "0.7500", "-", "0.8571", "0.7500"] in lines


def test_an_output_file_is_written_as_its_name_says(write, run, refusal, tmp_path):
    path = write("a.csv", "prediction,label\n1,1\n1,\n")
    for name in ("r.json", "r.html"):
        code, output, errors = run(path, "-o", tmp_path / name)
        assert (code, output) == (0, "")
        assert "1 of 2 predictions: never joined" in errors
    assert json.loads((tmp_path / "r.json").read_text())["models"][0]["total"]["pairs"] == 1
    assert (tmp_path / "r.html").read_text().lower().startswith("<!doctype html>")
    assert "is an input" in refusal(path, "-o", path)


@pytest.mark.parametrize(("seconds", "is_shown"), [(0.5, False), (2, True)])
def test_only_a_long_run_shows_its_progress(capsys, monkeypatch, seconds, is_shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar(iter([0, seconds]).__next__) as show:
        show("Reading [a].csv", 0.5)
    assert ("Reading [a].csv" in capsys.readouterr().err) == is_shown
