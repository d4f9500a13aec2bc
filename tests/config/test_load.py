from pathlib import Path

import pytest

from monitor.config.load import load_config
from monitor.errors import UserError
from tests.services import ROOT


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_text(text, **environ):
        Path("c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(Path("c.yaml"), environ)

    return load_text


def message_of(load, *arguments, **environ):
    with pytest.raises(UserError) as caught:
        load(*arguments, **environ)
    return str(caught.value)


TASK_MISTAKES = {
    "windows: [5m, 1 huor]": 'windows[1]: "1 huor" is not a duration; write it like 5m, 1h or 7d',
    "windows: [0s]": "windows[0]: must be longer than 0s",
    "windows: []": "windows: needs at least 1, and has 0",
    "windows: [1h, 1h]": "windows[1]: repeats windows[0]; give it another name",
    "windows: [{name: a}]": "windows[0].span: is required; add it",
    "windows: [{span: 1d, delay: 7d}]": (
        "windows[0].delay: needs clock: prediction; add that, or drop the delay"
    ),
    "windows: [{span: 1d, clock: label}]": (
        "windows[0].clock: \"label\" is not known; use 'arrival' or 'prediction'"
    ),
    "horizon: 7": 'horizon: "7" is not a duration; write it like 5m, 1h or 7d',
    "horizen: 7d": "horizen: unknown key; did you mean horizon?",
    "classes: [1, 'True']": "classes[1]: repeats classes[0]; case and padding do not count",
    "classes: [a, null]": "classes[1]: must be one value, not empty and not a list",
    "positive: fraud": 'positive: "fraud" is not one of the classes; use one of 0, 1',
    "classes: [a, b, c], positive: a": (
        "positive: is for two classes; remove it to score each class"
    ),
    "classes: [a, b], threshold: 0.5": (
        "threshold: needs two classes, one of them named as positive"
    ),
    "horizon: 7d, default_label: {value: 0, after: 30d}": (
        "horizon: ends before default_label.after; raise it to 30d"
    ),
    "alerts: [{metric: recall, below: 80}]": "alerts[0].below: must be less than 1",
    "alerts: [{metric: recall, below: 80%}]": (
        'alerts[0].below: "80%" is not a number; write it like 0.8'
    ),
    "alerts: [{metric: recall, below: 0.8, window: 2h}]": (
        'alerts[0].window: "2h" is not a window; add it, or use one of 5m, 1h, 1d'
    ),
    "alerts: [{metric: f1, below: 0.8}, {metric: f1, below: 0.8, class: 1}]": (
        "alerts[1]: repeats alerts[0]; rename it"
    ),
    "labels: {topic: a}, predictions: {topic: a}": (
        "predictions.where: is needed, as both streams read one topic; "
        "write it like {type: prediction}"
    ),
    "labels: {fields: {id: [a, b]}}": (
        "labels.fields.id: must list as many fields as the predictions' id"
    ),
    "labels: {topic: }": (
        "labels.topic: is empty; name the topic, or remove the key to take events over HTTP"
    ),
    "labels: my-topic": "labels: must hold keys and values, each written as key: value",
    "alerts: [{metric: f1}]": "alerts[0].below: is required; add it",
    "alerts: [{metric: recall, bellow: 0.8}]": "alerts[0].bellow: unknown key; did you mean below?",
    "alerts: [{metric: recall, segments: true}]": (
        "alerts[0].segments: needs the task's segments; list some"
    ),
    "alerts: [{feed: labels_stalled, labels: {task: x}}]": (
        "alerts[0].labels.task: is set by recallwatch; use another name"
    ),
    "segments: [a, b, c, d, e]": "segments: takes at most 4",
}
FILE_MISTAKES = {
    "": "tasks: is required; add it",
    "tasks: !!int a": (
        "line 1: could not determine a constructor for the tag; "
        "quote a value that starts with * or !"
    ),
    "tasks: {a: }\nnotify: {slack: {url: s3cret}}": (
        "notify.slack.url: is not a URL; write it like https://HOST/PATH"
    ),
    "- a": "must hold keys and values, each written as key: value",
    "tasks:\n  a:\n  a:": "line 3: a is set twice; keep one",
    "tasks: {../up: }": 'tasks.../up: is not a task name; use letters, digits, ".", "_" and "-"',
    "tasks: {a: }\nweb: {listen: 8742}": (
        'web.listen: "8742" is not an address; write it as HOST:PORT'
    ),
    "tasks: {a: }\nweb: {token_file: absent}": (
        "web.token_file: cannot be read: No such file or directory"
    ),
    "tasks: {a: }\nweb: {listen: ':80', read_token: r}": (
        "web.token: is needed, as task a takes events over HTTP on 0.0.0.0:80; "
        "set token or token_file, or listen on 127.0.0.1"
    ),
    b"tasks: {caf\xe9: }": "is not UTF-8 text; save it as UTF-8",
}


@pytest.mark.parametrize("setting", TASK_MISTAKES)
def test_a_mistake_in_a_task_is_placed_and_explained(setting, load):
    message = message_of(load, f"tasks: {{fraud: {{{setting}}}}}")
    assert message == f"c.yaml: tasks.fraud.{TASK_MISTAKES[setting]}"


@pytest.mark.parametrize("text", FILE_MISTAKES)
def test_a_mistake_in_the_file_is_placed_and_explained(text, load):
    assert message_of(load, text) == f"c.yaml: {FILE_MISTAKES[text]}"


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_the_examples_are_valid(path):
    assert load_config(path, {}).tasks


def test_classes_keep_their_spelling_whatever_yaml_would_make_of_it(load):
    task = load("tasks: {a: {classes: [no, yes], positive: YES}}").tasks["a"]
    assert (task.classes, task.positive_class) == (("no", "yes"), "yes")


def test_the_environment_overrides_the_file(load):
    config = load(
        "tasks: {Card-Fraud: &same {horizon: 1d}, other: *same}",
        RECALLWATCH_KAFKA__BOOTSTRAP_SERVERS="a:1, b:2",
        RECALLWATCH_TASKS__CARD_FRAUD__HORIZON="2d",
        RECALLWATCH_STATE_DIR="elsewhere",
        RECALLWATCH_PORT="set by Kubernetes",
    )
    assert config.kafka.bootstrap_servers == (("a", 1), ("b", 2))
    assert [task.horizon_ms // 86_400_000 for task in config.tasks.values()] == [2, 1]
    assert config.state_dir == Path("elsewhere")


def test_a_mistake_in_the_environment_names_the_variable(load):
    assert message_of(load, "tasks: {a: }", RECALLWATCH_WEB__LISTN="x:1") == (
        "RECALLWATCH_WEB__LISTN: web.listn: unknown key; did you mean listen?"
    )
    assert "has no task b" in message_of(load, "tasks: {a: }", RECALLWATCH_TASKS__B__HORIZON="1d")


def test_a_token_can_come_from_a_file_and_is_never_shown(load):
    Path("token").write_text("s3cret\n")
    config = load("tasks: {a: }\nweb: {token_file: token}")
    assert config.web.token.get_secret_value() == "s3cret"
    assert "s3cret" not in repr(config)
    for broken in ("{token: 's3cret", "{token: [s3cret]}", "{token: *s3cret}", "{token: !s3cret }"):
        assert "s3cret" not in message_of(load, f"tasks: {{a: }}\nweb: {broken}")
