"""What Grafana does with a dashboard: fills in its variables, and asks Prometheus."""

import json
import re

from tests.services import ROOT

FOLDER = ROOT / "deploy" / "grafana" / "dashboards"
RATE_INTERVAL = "5s"


class Dashboard:
    def __init__(self, name):
        self.json = json.loads((FOLDER / f"recallwatch-{name}.json").read_text())
        self.queries = {
            (panel["title"], target["refId"]): target["expr"]
            for panel in self.json["panels"]
            for target in panel.get("targets", [])
        }
        for annotation in self.json["annotations"].get("list", []):
            self.queries[annotation["name"], "annotation"] = annotation["expr"]

    def choose(self, prometheus, **wanted):
        """Each variable's choice and options. Left out, it is all of them, or else the first."""
        chosen, options = {}, {}
        for variable in self.json["templating"]["list"][1:]:
            name = variable["name"]
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            route = f"label/{label}/values"
            options[name] = prometheus.ask(route, {"match[]": filled(selector, chosen)})
            value = wanted.get(name, options[name][0])
            assert value in options[name]
            chosen[name] = value
            if variable["multi"]:
                chosen[name] = [value] if name in wanted else options[name]
        return chosen, options


def filled(text, chosen):
    def value_of(match):
        value = chosen[match[1]]
        if match[2] == "raw":
            assert isinstance(value, str)
            return value
        escaped = (re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", each) for each in value)
        return f"({'|'.join(escaped)})"

    text = text.replace("$__rate_interval", RATE_INTERVAL)
    return re.sub(r"\$\{(\w+):(raw|regex)\}", value_of, text)
