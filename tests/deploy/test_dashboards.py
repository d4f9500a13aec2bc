"""Each panel's query, against a Prometheus that scrapes the demo and an awkward cluster."""

import contextlib
import json
import subprocess
import uuid

import pytest

from deploy.grafana import files
from monitor.config.task import STREAMS
from tests.conftest import needed
from tests.deploy import panels
from tests.deploy.grafana import FOLDER, Dashboard, filled
from tests.services import eventually, fetch, free_port
from tests.services.daemon import COMMAND, Daemon
from tests.services.prometheus import Prometheus
from tests.support.examples import binary_matrix, events_for
from tests.support.topics import topic_of

DEMO = {"job": "recallwatch", "task": "fraud", "version": "7", "window": "10s"}
# Taken as a pattern, each of these would match its decoy. In quotes, it would end the string.
JOB, MODEL, VERSION, WINDOW, CLASS = 'st"aging', "a.*\"} or up{'\\", "1.0+(b)|$x", "1h|.*", 'x"\\.'
DECOY, UNLISTED = "a-decoy", "a`} or up{job!=`"
ODD = {"job": JOB, "task": "fraud", "model": MODEL, "version": VERSION, "window": WINDOW}
MATRIX = {(CLASS, CLASS): 6, (CLASS, "y"): 3, ("y", "y"): 10, ("y", CLASS): 2}
VIEWS = {
    "fleet": [
        {"job": "recallwatch"},
        {"job": JOB},
        {"job": JOB, "task": "fraud", "window": WINDOW},
    ],
    "model": [
        DEMO,
        DEMO | {"version": "8", "window": "1m"},
        ODD | {"class": CLASS},
        ODD | {"class": "unseen"},
        ODD | {"class": CLASS, "model": DECOY},
        {"job": JOB, "task": "fr.ud"},
    ],
    "pipeline": [{"job": "recallwatch"}, {"job": JOB}, {"job": JOB, "task": "fr.ud"}],
}


def odd_daemon(folder, broker, topics):
    """Its tasks: one of three classes, named as the demo's is, and one with only flagged labels."""
    windows = [{"name": WINDOW, "span": "1h"}, "1d"]
    drops = [{"metric": metric, "baseline": 0.5} for metric in panels.RATIOS]
    classes = [CLASS, "y", "unseen"]
    tasks = {
        "fraud": topics.task(1, 1, classes=classes, windows=windows, segments=["region"]),
        "fr.ud": topics.task(2, 2, alerts=drops),
    }
    notify = {"webhook": {"url": f"http://127.0.0.1:{free_port()}/"}}
    cluster = {"name": uuid.uuid4().hex, "shards": 2}
    return Daemon(folder, tasks, broker, notify=notify, cluster=cluster)


def feed(daemon, topics):
    """Returns how many events it sent."""

    def missing(count, **fields):
        return events_for({(CLASS, CLASS): 1, (CLASS, "y"): count}, f"{fields}-", **fields)

    sent = [
        events_for(MATRIX, model=MODEL, version=VERSION, region="<eu>"),
        missing(1, model=MODEL, version="1x00b"),
        missing(2, model=UNLISTED, version=VERSION),
        # More segments and versions than the tables show, with no two tied.
        *(missing(n, model=DECOY, version=VERSION, region=str(n)) for n in range(17)),
        *(missing(n, model=DECOY, version=str(n)) for n in range(10, 22)),
    ]
    predictions, labels = events_for(binary_matrix(tp=300, fn=0, fp=100, tn=0))
    unflagged = [{"id": f"unflagged-{n}", "prediction": 0} for n in range(2000)]
    count = 0
    for task, batches in {"fraud": sent, "fr.ud": [(predictions + unflagged, labels)]}.items():
        for stream, parts in zip(STREAMS, zip(*batches, strict=True), strict=True):
            events = [event for part in parts for event in part]
            topics.send(topic_of(daemon.config["tasks"][task], stream), events)
            count += len(events)
    return count


@pytest.fixture(scope="module")
def scraped(tmp_path_factory, broker, topics, pytestconfig):
    """Prometheus, and a time when all has been counted. A campaign waits for the demo's alerts."""
    folder, address = tmp_path_factory.mktemp("dashboards"), f"127.0.0.1:{free_port()}"
    with contextlib.ExitStack() as stack:
        command = [COMMAND, "demo", "--listen", address]
        demo = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(demo.terminate)
        daemon = odd_daemon(folder / "daemon", broker, topics)
        stack.callback(daemon.kill)
        daemon.start(wait=False)
        events = feed(daemon, topics)
        # Scraped twice, as when a task moves from one replica to another.
        replicas = [(daemon.address, {"job": JOB, "instance": name}) for name in "ab"]
        with needed():
            prometheus = stack.enter_context(Prometheus(folder, address, *replicas))
        awaited = [
            f'sum(recallwatch_events_total{{instance=~"a|b"}}) == 2 * {events}',
            'sum(recallwatch_alert_firing{alert="specificity_drop"}) == 2',
            "count(rate(recallwatch_ids_held[3s])) == 5",  # Each task of each target has a rate.
            # These can appear later than the counts.
            'count(count by (job) (recallwatch_label_delay_seconds{task="fraud"} >= 0)) == 2',
            'count(count by (job) (recallwatch_label_coverage{task="fraud"} >= 0)) == 2',
            'min(recallwatch_joined_total{job="recallwatch"}) > 3000',
        ]
        if pytestconfig.getoption("--campaign"):
            awaited.append('recallwatch_alert_firing{job="recallwatch", window="10s"} == 1')

        def settled_moment():
            # Once each target has a later sample, none can still be added for a moment.
            moment = prometheus.value("min(timestamp(up))")
            assert [each for each in awaited if not prometheus.query(each, time=moment)] == []
            return moment

        moment = eventually(settled_moment, 90, interval_s=0.3)
        demo.terminate()
        yield prometheus, moment


def shown(scraped, name, wanted):
    """The variables' choices, and what each query returns with them."""
    (prometheus, moment), dashboard = scraped, Dashboard(name)
    chosen, _ = dashboard.choose(prometheus, **wanted)
    results = {}
    for key, expression in dashboard.queries.items():
        rows = prometheus.query(filled(expression, chosen), time=moment)
        results[key] = {frozenset(labels.items()): value for labels, value in rows}
    return chosen, results


def test_the_committed_files_are_what_the_source_makes():
    committed = {path: path.read_text() for path in FOLDER.iterdir()}
    assert committed == files(), "run: python -m deploy.grafana"


@pytest.mark.parametrize("name", VIEWS)
def test_each_query_returns_what_its_panel_should_show(name, scraped):
    never_shown = set(Dashboard(name).queries)
    for wanted in VIEWS[name]:
        chosen, results = shown(scraped, name, wanted)
        samples = panels.Samples(*scraped, chosen.pop("job"))
        expected = getattr(panels, name)(samples, **chosen)
        assert results.keys() == expected.keys()
        for key, result in results.items():
            assert result == pytest.approx(expected[key], abs=1e-6), (key, wanted)
        never_shown -= {key for key, result in results.items() if result}
    assert never_shown == set()


@pytest.mark.parametrize(
    ("name", "wanted", "empty"),
    [
        ("fleet", {"job": "recallwatch"}, {"Firing now"}),
        ("fleet", {"job": JOB}, set()),
        ("model", DEMO, {"Label warnings", "Alerts"}),
        ("model", ODD | {"class": CLASS}, {"Label warnings", "Alerts"}),
        ("pipeline", {"job": JOB}, {"Invalid events"}),
    ],
)
def test_a_panel_is_empty_only_for_want_of_trouble(name, wanted, empty, scraped):
    _, results = shown(scraped, name, wanted)
    full = {title for (title, _), result in results.items() if result}
    assert {title for title, _ in results} - full <= empty


@pytest.mark.campaign
def test_the_demos_failure_shows_in_its_version_and_its_segment(scraped):
    _, results = shown(scraped, "model", DEMO)
    for key, pair in [
        (("Versions side by side", "recall"), ("version", "7")),
        (("Worst segments", "recall"), ("value", "app")),
    ]:
        assert pair in min(results[key], key=results[key].get)
    assert ("alert", "recall_drop") in frozenset.union(*results["Alerts", "annotation"])


def test_names_stay_text_replicas_do_not_add_up_and_undefined_is_a_gap(scraped):
    _, results = shown(scraped, "model", ODD | {"class": CLASS})
    cells = {key: n for key, n in results["Confusion matrix", "cells"].items() if n}
    assert cells == {
        frozenset({("actual", a), ("predicted", p)}): n for (a, p), n in MATRIX.items()
    }
    figures = [results[metric.title(), "now"].popitem()[1] for metric in panels.RATIOS]
    assert figures == [6 / 9, 6 / 8, 10 / 12]
    assert sorted(results["Versions side by side", "pairs"].values()) == [2, 21]

    _, results = shown(scraped, "model", ODD | {"class": "unseen"})
    assert results["Recall", "now"] == results["Precision over time", "measured"] == {}
    _, options = Dashboard("model").choose(scraped[0], **ODD)
    assert sorted(options["model"]) == sorted([MODEL, DECOY])


def test_a_follower_that_is_cut_off_does_not_pass_for_its_task(promtool, output_of, tmp_path):
    leader = {"cluster_leader": 1, "stale": 0, "input_up": 1, "clock_timestamp_seconds": 598}
    follower = {"cluster_leader": 0, "stale": 1, "input_up": 0, "clock_timestamp_seconds": 100}
    replicas = [("led", "a", leader), ("led", "b", follower), ("unled", "b", follower)]
    series = [
        {"series": f'recallwatch_{name}{{job="j", task="{task}", instance="{instance}"}}'}
        | {"values": f"{value}x10"}
        for task, instance, samples in replicas
        for name, value in samples.items()
    ]
    expected = {
        ("Stale tasks", "now"): {"{}": 1},
        ("Cannot read", "now"): {"{}": 2},
        ("Behind by", "behind"): {'{task="led"}': 2, '{task="unled"}': 500},
        ("No leader", "leaderless"): {'{task="led"}': 0, '{task="unled"}': 1},
    }
    queries, chosen = Dashboard("pipeline").queries, {"job": "j", "task": ["led", "unled"]}
    cases = [
        {"expr": filled(queries[key], chosen), "eval_time": "10m"}
        | {"exp_samples": [{"labels": labels, "value": n} for labels, n in samples.items()]}
        for key, samples in expected.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": cases}
    (tmp_path / "test.json").write_text(json.dumps({"tests": [test]}))
    assert "SUCCESS" in output_of(promtool, "test", "rules", tmp_path / "test.json")


@pytest.mark.campaign
def test_the_files_fit_grafanas_own_types(tmp_path, output_of):
    packages = ["@grafana/schema@13.2.3", "typescript@5"]
    with needed():
        fetch(["npm", "install", "--prefix", tmp_path, *packages], "fetching Grafana's types")
    boards = [Dashboard(name).json for name in VIEWS]
    # JSON spells an enum as its value, which TypeScript takes only in a type of its own.
    (tmp_path / "boards.ts").write_text(
        'import type { Dashboard } from "@grafana/schema";\n'
        "type Json<T> = T extends string ? `${T}`\n"
        "  : T extends object ? { [K in keyof T]: Json<T[K]> } : T;\n"
        f"const boards = {json.dumps(boards, indent=1)} as const;\n"
        "type Writable<T> = { -readonly [K in keyof T]: Writable<T[K]> };\n"
        "export const checked: Json<Dashboard>[] = boards as Writable<typeof boards>;\n"
    )
    compiler = tmp_path / "node_modules" / ".bin" / "tsc"
    output_of(compiler, "--noEmit", "--strict", "--skipLibCheck", "boards.ts", cwd=tmp_path)
