"""Keeps the references true to the code."""

import re
from typing import get_args

from monitor.config.daemon import Config
from monitor.config.section import Section
from monitor.core.events import Cause
from monitor.web.families import FAMILIES
from tests.services import ROOT

DOCS = ROOT / "docs"


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from keys_of(argument)


def test_every_config_key_is_documented():
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    quoted = {word for span in re.findall("`([^`\n]+)`", text) for word in re.findall(r"\w+", span)}
    assert len(set(keys_of(Config))) > 30
    assert set(keys_of(Config)) - quoted == set()


def test_the_metrics_page_lists_exactly_the_metrics():
    text = (DOCS / "metrics.md").read_text()
    rows = [
        f"| `recallwatch_{n}` | {', '.join(f.labels)} | {f.help} |" for n, f in FAMILIES.items()
    ]
    assert re.findall(r"^\| `recallwatch_.*", text, re.M) == rows
    assert [cause.name for cause in Cause if f"`{cause.name}`" not in text] == []


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.M)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
