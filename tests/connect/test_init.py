"""What `init` makes of events of many shapes. Files stand in for topics, as they are quicker."""

import json
import random
import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from monitor.config.load import load_config, read_yaml

_rng = random.Random(0)
ACTUAL = [int(_rng.random() < 0.3) for _ in range(400)]
PREDICTED = [actual if _rng.random() < 0.85 else 1 - actual for actual in ACTUAL]
ANIMALS = ["cat", "dog", "unknown"]


def prediction(n, predicted):
    return {"id": f"zq{n}", "prediction": predicted}


def label(n, actual):
    return {"id": f"zq{n}", "label": actual}


def score(n, predicted):
    return round(0.1 + 0.6 * predicted + n / 2000, 4)


def listed(names, best):
    """As Hugging Face's pipelines give every class's score."""
    return [{"label": name, "score": 0.8 if k == best else 0.1} for k, name in enumerate(names)]


@pytest.fixture
def init(cli):
    def run(*flags, predictions=prediction, labels=label):
        for name, write, classes in (("p", predictions, PREDICTED), ("l", labels, ACTUAL)):
            lines = (json.dumps(write(*each)) + "\n" for each in enumerate(classes))
            Path(f"{name}.jsonl").write_text("".join(lines))
        result = cli("init", "--files", "p.jsonl", "l.jsonl", "--task", "t", *flags)
        if (path := Path("recallwatch.yaml")).exists() and "Wrote" in result.out:
            result.text, result.task = path.read_text(), load_config(path, {}).tasks["t"]
            assert not re.search(r"zq\d\d", result.text + result.out)
        lines = result.out.splitlines()
        result.guesses = {line.split()[1][:-1] for line in lines if "GUESS" in line} - {"horizon"}
        return result

    return run


@pytest.fixture
def terminal(monkeypatch):
    def type_in(*answers):
        asked, left = [], list(answers)
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(type(stream), "isatty", lambda _: True, raising=False)
        monkeypatch.setattr("builtins.input", lambda text: asked.append(text) or left.pop(0))
        return asked

    return type_in


def test_default_events_give_a_config_with_no_mapping(init):
    result = init()
    assert (result.code, result.guesses) == (0, set())
    expected = {"classes": ["0", "1"], "positive": "1", "horizon": "7d"}
    assert read_yaml(Path("recallwatch.yaml")) == {"tasks": {"t": expected}}


def test_ids_are_found_by_their_values_whatever_their_names(init):
    result = init(
        predictions=lambda n, p: {"id": f"r{n}", "ctx": {"thing": f"zq{n}"}, "prediction": p},
        labels=lambda n, actual: {"id": f"l{n}", "about": f"zq{n}", "label": actual},
    )
    assert result.task.predictions.fields.id == ("ctx.thing",)
    assert (result.task.labels.fields.id, result.guesses) == (("about",), set())


def test_an_id_may_be_two_fields(init):
    result = init(
        predictions=lambda n, p: {"order_id": f"zq{n // 4}", "line": n % 4, "prediction": p},
        labels=lambda n, actual: {"order_id": f"zq{n // 4}", "line": n % 4, "label": actual},
    )
    assert result.task.predictions.fields.id == result.task.labels.fields.id == ("line", "order_id")


def test_ids_that_do_not_join_are_a_failure_with_its_cause(init):
    result = init(labels=lambda n, actual: {"id": f"ZQ{n}", "label": actual})
    assert (result.code, "the ids differ in case" in result.out) == (1, True)


def test_a_score_alone_needs_a_threshold_which_is_a_guess_unless_given(init):
    def scored(n, predicted):
        return {"id": f"zq{n}", "prediction": score(n, predicted)}

    result = init(predictions=scored)
    assert (result.code, result.task.threshold, result.guesses) == (0, 0.5, {"threshold"})
    result = init("--force", "--threshold", "0.62", predictions=scored)
    assert (result.code, result.task.threshold, result.guesses) == (0, 0.62, set())


@pytest.mark.parametrize(("names", "positive"), [(["ham", "spam"], "spam"), (["x", "b"], "b")])
def test_a_named_positive_class_is_always_a_guess(names, positive, init):
    result = init(
        predictions=lambda n, p: prediction(n, names[p]), labels=lambda n, a: label(n, names[a])
    )
    assert (result.task.positive_class, result.guesses) == (positive, {"positive"})


@pytest.mark.parametrize(
    ("ours", "theirs", "aliases"),
    [
        ([-1, 1], [0, 1], {"0": "-1"}),
        ([0, 1], [1, 2], {"1": "0", "2": "1"}),
        (["ok", "fraud"], ["legit", "fraud"], {"legit": "ok"}),
    ],
)
def test_two_classes_of_which_one_is_spelled_alike_stay_two(ours, theirs, aliases, init):
    result = init(
        predictions=lambda n, p: prediction(n, ours[p]), labels=lambda n, a: label(n, theirs[a])
    )
    assert (result.code, result.task.labels.aliases) == (0, aliases), result.out
    assert result.task.positive_class == str(ours[1])
    assert "labels.aliases" in result.guesses


@pytest.mark.parametrize("truth", ["outcome", "is_fraud", "what_happened_in_the_end"])
def test_a_copy_of_the_prediction_is_not_taken_for_the_label(truth, init):
    def labels(n, actual):
        return {"id": f"zq{n}", "predicted_label": PREDICTED[n], "has_label": True, truth: actual}

    result = init(labels=labels)
    assert (result.task.labels.fields.label, "equals its label" in result.out) == (truth, False)
    assert "equals its label" in init("--force", "--label", "predicted_label", labels=labels).out


def test_a_label_that_is_pending_is_filtered_out_and_not_made_negative(init):
    result = init(
        labels=lambda n, a: label(n, ["settled", "chargeback"][a] if n % 5 else "pending")
    )
    assert result.task.labels.aliases == {"settled": "0", "chargeback": "1"}
    assert (result.code, "320 valid, 80 filtered" in result.out) == (0, True), result.out
    assert "labels.unless" in result.guesses


def test_a_fact_about_the_prediction_is_not_taken_for_it(init):
    result = init(
        predictions=lambda n, p: {"id": f"zq{n}", "prediction_cached": n % 2, "score": score(n, p)}
    )
    assert (result.task.predictions.fields.prediction, result.task.threshold) == ("prediction", 0.5)


def test_numbered_features_are_not_taken_for_the_scores_of_classes_0_and_1(init):
    result = init(
        predictions=lambda n, p: {"id": f"zq{n}", "score": score(n, p), "x_0": 0.4, "x_1": n / 7}
    )
    assert (result.task.predictions.fields.scores, result.task.threshold) == (None, 0.5)


def test_a_confidence_is_not_taken_for_the_positive_class_s_score(init):
    result = init(predictions=lambda n, p: prediction(n, p) | {"score": 0.6 + n / 1001})
    assert result.task.predictions.fields.score == "(none)"
    result = init("--force", predictions=lambda n, p: prediction(n, p) | {"risk": score(n, p)})
    assert result.task.predictions.fields.score == "risk"


@pytest.mark.parametrize(
    ("answer", "guesses"),
    [
        (lambda c: {"probs": [0.8 if c == k else 0.1 for k in range(3)]}, {"classes"}),
        (lambda c: {f"p_{a}": 0.8 if c == k else 0.1 for k, a in enumerate(ANIMALS)}, set()),
        (lambda c: {"prediction": c}, {"predictions.aliases"}),
        (lambda c: {"prediction": ANIMALS[c]} | {f"p_{a}": 0.3 for a in ANIMALS}, set()),
        (lambda c: {"output": listed(ANIMALS, c)}, set()),
        (lambda c: {"output": listed(range(3), c)}, {"predictions.aliases"}),
        (lambda c: {"top": [listed(ANIMALS, c)[k] for k in (c, c - 1)]}, set()),
    ],
)
def test_several_classes(answer, guesses, init, cli):
    result = init(
        predictions=lambda n, _: {"id": f"zq{n}"} | answer(n % 3),
        labels=lambda n, _: label(n, ANIMALS[n % 3]),
    )
    assert (result.task.classes, result.guesses) == (tuple(ANIMALS), guesses)
    flags = ["--labels", "l.jsonl", "--config", "recallwatch.yaml", "--format", "json"]
    assert json.loads(cli("report", "p.jsonl", *flags).out)["models"][0]["total"]["accuracy"] == 1


@pytest.mark.parametrize("names", [["NEGATIVE", "POSITIVE"], ["LABEL_0", "LABEL_1"]])
def test_the_first_of_a_list_in_fixed_order_is_not_taken_for_the_prediction(names, init, cli):
    init(predictions=lambda n, p: {"id": f"zq{n}", "output": listed(names, p)})
    flags = ["--labels", "l.jsonl", "--config", "recallwatch.yaml", "--format", "json"]
    total = json.loads(cli("report", "p.jsonl", *flags).out)["models"][0]["total"]
    hits = sum(p and a for p, a in zip(PREDICTED, ACTUAL, strict=True))
    assert total["recall"] == pytest.approx(hits / sum(ACTUAL))


def test_fields_with_default_names_and_other_meanings_are_not_misread(init):
    more = {"model": {"name": "m", "version": "3"}, "time": "noon"}
    result = init(predictions=lambda n, p: prediction(n, p) | more)
    fields = result.task.predictions.fields
    assert (fields.model, fields.version, fields.time) == ("model.name", "model.version", "(none)")
    assert result.code == 0


def test_labels_of_one_class_point_to_default_label(init):
    assert "set default_label" in init(labels=lambda n, _: label(n, 1)).out


def test_odd_text_stays_text(init):
    names = ["~", "a: b\n#c\x1b[2J"]
    result = init(
        "--positive", names[1],
        predictions=lambda n, p: prediction(n, names[p]) | {"by": {f"zq{n}": 1}},
        labels=lambda n, a: label(n, names[a]),
    )  # fmt: skip
    assert set(result.task.classes) == set(names)
    assert "\x1b" not in result.out + result.text


def test_an_id_is_never_taken_for_a_class(init):
    result = init("--label", "id")
    assert (result.code, "400 different values" in result.err) == (1, True)
    assert "zq" not in result.err
    assert not Path("recallwatch.yaml").exists()


def test_a_file_is_not_overwritten_unasked(init, terminal):
    Path("recallwatch.yaml").write_text("mine")
    assert "exists" in init().err
    terminal("")
    assert init().code == 1
    assert Path("recallwatch.yaml").read_text() == "mine"
    terminal("y", "")
    assert init().task.classes == ("0", "1")


def test_a_terminal_is_asked_until_it_gives_a_possible_answer(init, terminal):
    asked = terminal("maybe", "stay", "high", "0.7", "soon", "30d")
    result = init(
        predictions=lambda n, p: {"id": f"zq{n}", "score": score(n, p)},
        labels=lambda n, a: label(n, ["stay", "churn"][a]),
    )
    assert asked[0] == "Which class is positive? (churn, stay) [churn] "
    task = result.task
    assert (task.positive_class, task.threshold, task.horizon_ms) == ("stay", 0.7, 30 * 86_400_000)
    assert "GUESS" not in result.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--horizon", "soon"], '--horizon: horizon: "soon" is not a duration'),
        (["--threshold", "high"], '--threshold: threshold: "high" is not a number'),
        (["--positive", "7"], '"7" is not one of the classes'),
        (["-o", "absent/c.yaml"], "cannot be written"),
    ],
)
def test_a_bad_flag_is_named(flags, message, init):
    result = init(*flags)
    assert (result.code, message in result.err) == (1, True), result.err


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_one_table_of_pairs_gives_a_config_for_report(kind, cli):
    table = pd.DataFrame({"Request ID": range(400), "y_pred": PREDICTED, "y_true": ACTUAL})
    table["scored_at"] = pd.date_range("2026-01-01", periods=400, freq="h")
    getattr(table, f"to_{kind}")(name := f"churn.{kind}", index=False)
    assert cli("init", "--files", name).code == 0
    report = json.loads(cli("report", name, "--config", "recallwatch.yaml", "--format", "json").out)
    hits = sum(p and a for p, a in zip(PREDICTED, ACTUAL, strict=True))
    assert report["models"][0]["total"]["recall"] == pytest.approx(hits / sum(ACTUAL))


def test_a_score_may_be_in_whole_points(init):
    result = init(
        "--threshold", "50",
        predictions=lambda n, p: {"id": f"zq{n}", "risk_score": int(100 * score(n, p))},
    )  # fmt: skip
    assert (result.code, result.task.predictions.fields.score) == (0, "risk_score")


def test_a_label_that_sounds_negative_is_not_made_positive_for_being_the_only_one(init):
    assert init(labels=lambda n, _: label(n, "settled")).task.labels.aliases == {"settled": "0"}


def test_a_sample_of_one_class_needs_the_other_named(init):
    sides = {"predictions": lambda n, _: prediction(n, "ok"), "labels": lambda n, _: label(n, "ok")}
    assert "name the other with --positive" in init(**sides).err
    assert init("--positive", "bad", **sides).task.classes == ("bad", "ok")


def test_labels_with_no_class_may_be_given_a_constant(init):
    assert "no field looks like the label" in init(labels=lambda n, _: {"id": f"zq{n}"}).err
    assert "set default_label" in init("--label", "=1", labels=lambda n, _: {"id": f"zq{n}"}).out


def test_labels_that_carry_their_predictions_times_give_no_horizon(init):
    def at(n):
        return {"time": 1_700_000_000 + 3600 * n}

    result = init(
        predictions=lambda n, p: prediction(n, p) | at(n), labels=lambda n, a: label(n, a) | at(n)
    )
    assert "GUESS horizon: 7d; no delay was seen" in result.out
