import re

import yaml

from monitor.web.metrics.families import FAMILIES
from tests.services import ROOT

FOLDER = ROOT / "deploy" / "prometheus"
(GROUP,) = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]


def test_the_rules_pass_their_cases(promtool, output_of):
    assert "13 rules found" in output_of(promtool, "check", "config", FOLDER / "prometheus.yml")
    assert "SUCCESS" in output_of(promtool, "test", "rules", FOLDER / "rules.test.yml")


def test_each_rule_has_a_case_that_fires_and_a_runbook_entry():
    names = [rule["alert"] for rule in GROUP["rules"]]
    tests = yaml.safe_load((FOLDER / "rules.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == set(names)
    assert re.findall("^## (.*)", (ROOT / "docs" / "runbook.md").read_text(), re.M) == names


def test_the_rules_and_their_cases_use_only_metrics_and_labels_that_exist():
    text = "".join(rule["expr"] for rule in GROUP["rules"])
    text += (FOLDER / "rules.test.yml").read_text()
    for name, matchers in re.findall(r"recallwatch_(\w+)(\{.*?\})?", text):
        labels = set(re.findall(r"(\w+)[=!]", matchers)) - {"job", "instance"}
        assert labels <= set(FAMILIES[name].labels), name
