"""Keeps the manual true to the code."""

import re
from typing import Literal, get_args, get_origin

import pytest
import yaml
from pydantic import TypeAdapter

from monitor.config.alerts import Rule
from monitor.config.daemon import Config
from monitor.config.kafka import OAuthConfig, TlsConfig
from monitor.config.section import Section
from monitor.config.task import TaskConfig, Window
from monitor.core.events import Cause, GapCause
from monitor.evaluation.labelling import SIGNS
from monitor.web.metrics.families import FAMILIES
from tests.services import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

# These sections appear under several keys, and the page lists their own keys under one.
LISTED_AT = {TlsConfig: "kafka.tls", OAuthConfig: "kafka.sasl.oauth"}
# The schema works these defaults out from other keys.
DERIVED = {
    "tasks.TASK.horizon": TaskConfig().horizon_ms,
    "tasks.TASK.positive": TaskConfig().positive_class,
    "tasks.TASK.windows.name": Window(span="2h").name,
}
SAID_IN_WORDS = {"its span": "2h"}


def quoted(text):
    return re.findall("`([^`]+)`", text)


def tables_of(page):
    """Each table as its header and its rows, which are lists of cells."""
    for table in re.findall(r"(?:^\|.*\n)+", (DOCS / page).read_text(), re.M):
        header, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
        )
        yield header, rows


def rows_under(heading, page):
    return [row for header, rows in tables_of(page) if header[0] == heading for row in rows]


def types_in(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from types_in(argument)


def fields_of(section, prefix=""):
    """By path. An alert rule's path starts with its kind, as in `floor.below`."""
    for name, field in section.model_fields.items():
        path = prefix + (field.alias or name)
        yield path, field
        for inner in types_in(field.annotation):
            if not (isinstance(inner, type) and issubclass(inner, Section)):
                continue
            if issubclass(inner, Rule):
                yield from fields_of(inner, inner.__name__.removesuffix("Rule").lower() + ".")
            elif LISTED_AT.get(inner, path) == path:
                yield from fields_of(inner, "tasks.TASK." if inner is TaskConfig else f"{path}.")


def documented_keys():
    """Each key's path, default and meaning. A table's header names the paths that it is under."""
    for header, rows in tables_of("config.md"):
        for prefix in [f"{path}." for path in quoted(header[0])] or [""]:
            for keys, default, meaning in rows:
                yield from ((prefix + key, default, meaning) for key in quoted(keys))


def is_true_default(path, field, text):
    """`text` is "required", a value in backticks, or, for a key with no value, other words."""
    if path in DERIVED:
        expected = DERIVED[path]
    elif field.is_required():
        return text == "required"
    else:
        expected = field.get_default(call_default_factory=True)
    if text.startswith("`") or text in SAID_IN_WORDS:
        written = yaml.load(SAID_IN_WORDS.get(text) or quoted(text)[0], yaml.BaseLoader)
        return TypeAdapter(field.rebuild_annotation()).validate_python(written) == expected
    return text != "required" and (expected in (None, (), {}) or isinstance(expected, Section))


FIELDS = dict(fields_of(Config))


def test_the_config_page_lists_each_key_once_and_no_others():
    assert sorted(path for path, _, _ in documented_keys()) == sorted(FIELDS)


def test_the_config_page_gives_each_default():
    rows = [(path, default) for path, default, _ in documented_keys() if path in FIELDS]
    assert [
        (path, text) for path, text in rows if not is_true_default(path, FIELDS[path], text)
    ] == []


def test_the_config_page_explains_each_key_and_names_its_choices():
    for path, _, meaning in documented_keys():
        literals = [t for t in types_in(FIELDS[path].annotation) if get_origin(t) is Literal]
        assert meaning, path
        assert {choice for t in literals for choice in get_args(t)} <= set(quoted(meaning)), path


def test_the_examples_of_tasks_are_valid():
    task_keys = {field.alias or name for name, field in TaskConfig.model_fields.items()}
    text = "".join(page.read_text() for page in PAGES)
    blocks = [yaml.load(b, yaml.BaseLoader) for b in re.findall("```yaml\n(.*?)```", text, re.S)]
    configs = [block for block in blocks if "tasks" in block]
    configs += [{"tasks": {"example": block}} for block in blocks if block.keys() & task_keys]
    assert len(configs) > 10
    for config in configs:
        Config.model_validate(config)


def test_the_metrics_page_lists_each_metric_once_and_no_others():
    actual = [[f"`recallwatch_{n}`", ", ".join(f.labels), f.help] for n, f in FAMILIES.items()]
    assert sorted(rows_under("metric", "metrics.md")) == sorted(actual)


def test_each_metric_that_a_page_mentions_exists():
    for page in PAGES:
        names = re.findall(r"\brecallwatch_(\w+)(?![\w*])", page.read_text())
        assert set(names) <= set(FAMILIES), page.name


@pytest.mark.parametrize(
    ("page", "heading", "values"),
    [
        ("metrics.md", "`cause`", [cause.name for cause in Cause]),
        ("metrics.md", "`warning`", SIGNS),
        ("operating.md", "the gap's `cause`", get_args(GapCause)),
    ],
)
def test_the_values_of_a_metric_label_are_listed(page, heading, values):
    rows = rows_under(heading, page)
    assert sorted(value for row in rows for value in quoted(row[0])) == sorted(values)


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, anchor)
