"""Drop alerts through the whole core."""

import random

import pytest

from tests.support.engine import START_MS, Engine
from tests.support.examples import binary_matrix, events_for
from tests.support.outside import outside_rows
from tests.support.traffic import DAY_S, HOUR_S, Traffic, at_once, in_minutes, nightly, within_days


def repeat(engine, rounds, matrix, seconds=60, **fields):
    for _ in range(rounds):
        engine.score(matrix, **fields).wait(seconds)
    return engine


HEALTHY, BROKEN = (
    binary_matrix(tp=90, fn=10, fp=10, tn=190),
    binary_matrix(tp=60, fn=40, fp=10, tn=190),
)
RECALL_ONLY = [{"metric": "recall"}]


@pytest.mark.parametrize(
    ("per_step", "start_hour", "batch_order"),
    [
        (5, 0, 1),
        (200, 3, -1),
        *(pytest.param(60, h, 1, marks=pytest.mark.campaign) for h in (0, 22)),
    ],
)
def test_nightly_misses_page_nobody_until_recall_really_falls(per_step, start_hour, batch_order):
    engine = Engine(now_ms=START_MS + start_hour * HOUR_S * 1000)
    traffic = Traffic(engine, per_step, in_minutes, nightly, batch_order=batch_order)
    assert traffic.run(14, recall=0.9).transitions == []
    assert traffic.run(2, recall=0.7).transitions == ["firing"]
    # Each day's hits come alone and look perfect, which is no recovery.
    assert traffic.run(3, recall=0.7).transitions == ["firing"]
    assert traffic.run(4, recall=0.9).transitions == ["firing", "recovered"]


@pytest.mark.parametrize(
    ("hits", "misses", "start_hour", "days_to_fire"),
    [
        (nightly, in_minutes, 22, 3),
        (nightly, nightly, 22, 2),
        (within_days, at_once, 0, 7),
        (at_once, within_days, 0, 4),
    ],
)
def test_other_label_delays_do_not_fool_it(hits, misses, start_hour, days_to_fire):
    traffic = Traffic(Engine(now_ms=START_MS + start_hour * HOUR_S * 1000), 20, hits, misses)
    assert traffic.run(12, recall=0.9).transitions == []
    assert traffic.run(days_to_fire, recall=0.7).transitions == ["firing"]


def test_a_model_that_scores_once_a_day_does_not_flap():
    traffic = Traffic(Engine(), 1000, in_minutes, nightly)
    for recall in [0.9] * 5 + [0.7] * 5:
        traffic.predict(1000, recall)
        traffic.pass_time(DAY_S + 1)
        traffic.pass_time(HOUR_S)
        assert traffic.engine.transitions == ["firing"] * (recall < 0.9)


def test_car_loans_page_after_id_75000_and_by_90000():
    rows, engine, fired_at = outside_rows("car_loan.csv.gz"), Engine(), []
    for start in range(0, len(rows), 250):
        part = rows[start : start + 250]
        engine.send("predictions", part).send("labels", part).wait(1)
        fired_at += [start + len(part)] * (len(engine.transitions) > len(fired_at))
    assert engine.transitions == ["firing"]
    assert 75_000 < fired_at[0] <= 90_000


def test_the_notice_says_what_happened():
    engine = repeat(Engine(), 30, HEALTHY, model="cards", version="7")
    broke_at_ms = engine.now_ms
    (notice,) = engine.score(BROKEN, model="cards", version="7").notices
    assert notice.summary == "recall of cards version 7 for class 1 fell from 0.900 to 0.600"
    assert (notice.hits, notice.trials, notice.extra_misses) == (60, 100, 30)
    assert notice.interval == pytest.approx((0.5020, 0.6906), abs=1e-4)  # Wilson's.
    assert (notice.began_ms, notice.fired_ms, notice.severity) == (
        broke_at_ms,
        broke_at_ms,
        "critical",
    )
    assert notice.matrix.window == "5m"
    assert notice.matrix.counts == {"0": {"0": 1140, "1": 60}, "1": {"0": 90, "1": 510}}


@pytest.mark.parametrize(
    ("metric", "broken"),
    [
        ("precision", binary_matrix(tp=90, fn=10, fp=50, tn=950)),
        ("specificity", binary_matrix(tp=450, fn=50, fp=50, tn=150)),
    ],
)
def test_precision_and_specificity_on_request(metric, broken):
    rules = [{"metric": name} for name in ("recall", "precision", "specificity")]
    engine = repeat(repeat(Engine(alerts=rules), 20, HEALTHY), 3, broken)
    assert [notice.alert.metric for notice in engine.notices] == [metric]


def test_each_class_has_its_own_baseline():
    healthy = {
        ("a", "a"): 95,
        ("a", "b"): 5,
        ("b", "b"): 50,
        ("b", "c"): 50,
        ("c", "c"): 9,
        ("c", "a"): 1,
    }
    engine = repeat(Engine(classes=["a", "b", "c"]), 30, healthy)
    repeat(engine, 5, healthy | {("c", "c"): 2, ("c", "a"): 8})
    assert [notice.alert.class_name for notice in engine.notices] == ["c"]


def test_a_small_segment_is_caught_on_request():
    engine = Engine(segments=["region"], alerts=[{"metric": "recall", "segments": True}])
    for hits in [9] * 20 + [3] * 4:
        engine.score(binary_matrix(tp=900, fn=100, fp=0, tn=0), region="big")
        engine.score(binary_matrix(tp=hits, fn=10 - hits, fp=0, tn=0), region="small").wait(60)
    (notice,) = engine.notices
    assert (notice.alert.segment, notice.alert.value) == ("region", "small")
    assert sum(notice.matrix.counts["1"].values()) <= 60


def test_a_bad_deploy_pages_at_once_and_a_rollback_resolves_it():
    engine = repeat(Engine(), 20, HEALTHY, version="good").score(BROKEN, version="bad")
    assert [notice.alert.version for notice in engine.notices] == ["bad"]
    assert repeat(engine.wait(1), 15, HEALTHY, version="good").transitions == ["firing", "replaced"]


def test_a_fix_that_is_no_better_neither_resolves_nor_pages_again():
    engine = repeat(repeat(Engine(), 20, HEALTHY, version="1"), 3, BROKEN, version="1")
    assert repeat(engine, 30, BROKEN, version="2").transitions == ["firing"]


def test_a_better_version_is_held_to_its_own_standard():
    engine = repeat(Engine(), 200, HEALTHY, version="1")
    repeat(engine, 20, binary_matrix(tp=99, fn=1, fp=0, tn=0), version="2")
    assert repeat(engine, 5, HEALTHY, version="2").transitions == ["firing"]


def test_a_baseline_outlives_a_long_pause_and_a_restart(tmp_path):
    settings = {"horizon": "1h", "alerts": RECALL_ONLY}
    engine = repeat(Engine(tmp_path / "task", **settings), 10, HEALTHY, version="1")
    engine = engine.wait(20 * DAY_S).reopen(**settings).score(BROKEN, version="2")
    assert engine.transitions == ["firing"]
    engine = engine.wait(60 * DAY_S).reopen(**settings)
    assert (engine.is_firing, engine.transitions) == (True, [])
    assert repeat(engine, 3, HEALTHY, version="2").transitions == ["recovered"]


def test_a_reset_takes_the_dropped_level_as_the_new_normal():
    engine = repeat(repeat(Engine(), 20, HEALTHY), 5, BROKEN)
    assert engine.task.alerting.drops.reset(lambda key: True) == 1
    assert repeat(engine, 20, BROKEN).transitions == ["firing", "reset"]
    assert list(engine.snapshot.baselines.values()) == [0.6]
    assert engine.score(binary_matrix(tp=20, fn=80, fp=0, tn=0)).is_firing


def test_correcting_the_labels_that_raised_it_is_a_recovery():
    engine = repeat(Engine(), 20, HEALTHY).score(binary_matrix(tp=90, fn=10, fp=0, tn=0))
    wrong = [{"id": f"x{n}", "prediction": 0, "label": 1} for n in range(60)]
    assert engine.wait(1).send("predictions", wrong).send("labels", wrong).is_firing
    engine.send("labels", [event | {"label": 0} for event in wrong])
    assert repeat(engine.wait(1), 2, HEALTHY).transitions == ["firing", "recovered"]


def test_removing_a_rule_resolves_its_alert(tmp_path):
    engine = repeat(Engine(tmp_path / "task"), 10, HEALTHY).score(BROKEN)
    assert engine.reopen(alerts=[]).transitions == ["removed"]


@pytest.mark.parametrize(("ending", "pages"), [(HEALTHY, []), (BROKEN, ["firing"])])
def test_a_backlog_pages_only_for_a_drop_that_still_goes_on(ending, pages):
    engine = Engine(alerts=RECALL_ONLY)
    engine.lag_ms = DAY_S * 1000
    repeat(repeat(repeat(engine, 20, HEALTHY), 5, BROKEN), 20, ending)
    assert engine.transitions == []
    engine.lag_ms = 0
    assert engine.wait(0).transitions == pages


def test_a_deploy_before_the_first_batch_of_misses_pages_nobody():
    traffic = Traffic(Engine(), 40, in_minutes, nightly)
    traffic.run(0.5, recall=0.9, version="1")
    assert traffic.run(5, recall=0.9, version="2").transitions == []


def test_a_model_retrained_faster_than_its_misses_come_pages_once():
    traffic = Traffic(Engine(), 20, in_minutes, lambda _now, _rng: 3 * DAY_S)
    for day, recall in enumerate([0.9] * 8 + [0.6] * 7):
        traffic.run(1, recall, version=day)
        assert traffic.engine.transitions == ["firing"] * (day >= 11), day
    assert len(traffic.engine.snapshot.baselines) <= 3
    for day in range(15, 21):
        traffic.run(1, 0.9, version=day)
    assert traffic.engine.transitions == ["firing", "replaced"]


def test_a_bad_canary_pages_beside_a_healthy_version():
    engine = repeat(Engine(), 20, HEALTHY, version="stable")
    for _ in range(30):
        engine.score(binary_matrix(tp=3, fn=2, fp=0, tn=0), version="canary")
        repeat(engine, 1, HEALTHY, version="stable")
    assert [(notice.alert.version, notice.reason) for notice in engine.notices] == [
        ("canary", None)
    ]


def test_a_skipped_batch_of_misses_is_no_recovery():
    traffic = Traffic(Engine(), 20, in_minutes, nightly)
    traffic.run(5, recall=0.9)
    traffic.run(2, recall=0.7)
    traffic.delays[0] = lambda now_s, rng: nightly(now_s, rng) + 3 * DAY_S
    assert traffic.run(5, recall=0.7).transitions == ["firing"]


def test_a_reset_takes_a_retired_versions_alert_with_it():
    engine = repeat(repeat(Engine(), 20, HEALTHY, version="1"), 3, BROKEN, version="2")
    repeat(engine, 15, BROKEN, version="3").task.alerting.drops.reset(
        lambda key: key.version == "3"
    )
    assert repeat(engine, 5, BROKEN, version="3").transitions == ["firing", "reset"]


def test_dropping_a_given_baseline_from_the_config_is_no_recovery(tmp_path):
    engine = Engine(tmp_path / "task", alerts=[{"metric": "recall", "baseline": 0.9}]).score(BROKEN)
    assert repeat(engine.wait(1).reopen(alerts=RECALL_ONLY), 10, BROKEN).is_firing


@pytest.mark.parametrize("seed", range(12))
def test_each_alert_alternates_whatever_happens(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    rng, firing = random.Random(seed), set()
    rules = [
        [{"metric": "recall", "segments": True}, {"metric": "f1", "below": 0.7}],
        [{"metric": "recall", "baseline": 0.9}, {"feed": "labels_stalled"}],
        [{"metric": "recall"}, {"metric": "specificity"}, {"feed": "labels_unmatched"}],
    ]
    settings = {"segments": ["shop"], "horizon": "1h", "limits": {"segment_values": 2}}
    engine, version, changes = Engine(tmp_path / "task", alerts=rules[0], **settings), 0, 0
    for _ in range(150):
        match rng.choices(
            ["good", "bad", "deploy", "wait", "reset", "lag", "reopen", "fix"],
            [9, 4, 2, 3, 1, 1, 1, 1],
        )[0]:
            case "good" | "bad" as health:
                fields = {"version": version - (rng.random() < 0.2), "shop": rng.choice("abcd")}
                engine.wait(30).score(HEALTHY if health == "good" else BROKEN, **fields)
            case "deploy":
                version += rng.choice([1, 1, -1])
            case "wait":
                engine.wait(rng.choice([700, 4000, 2 * DAY_S, 40 * DAY_S]))
            case "reset":
                engine.task.alerting.drops.reset(lambda _: rng.random() < 0.7)
            case "lag":
                engine.lag_ms = rng.choice([0, 0, DAY_S * 1000])
            case "reopen":
                engine = engine.reopen(alerts=rng.choice(rules), **settings)
            case "fix":
                accepted = engine.snapshot.ledger.outcomes["predictions"]["accepted"]
                edits = [
                    {"id": f"{accepted - 300}-{n}", "label": 0, "deleted": n % 2}
                    for n in range(300)
                ]
                engine.send("labels", edits)
        for notice in engine.notices:
            assert (notice.alert in firing) == bool(notice.reason)
            firing ^= {notice.alert}
        changes, engine.notices = changes + len(engine.notices), []
        assert firing == set(engine.snapshot.mail.firing)
    assert changes > 0


@pytest.mark.parametrize("delays_s", [(1, 5, 1), (5, 1, 5), (1, 1, 5)])
def test_evidence_that_was_held_back_is_judged_without_more_traffic(delays_s):
    engine, phases = Engine(), ((900, 100), (50, 150), (900, 100))
    for number, ((hits, misses), delay_s) in enumerate(zip(phases, delays_s, strict=True)):
        predictions, labels = events_for(binary_matrix(hits, misses, 0, 0), f"{number}-")
        engine.send("predictions", predictions).wait(delay_s).send("labels", labels)
        engine.wait(60).wait(1)
        assert engine.transitions == ["firing", "recovered"][:number]
