"""Packs a report, and the modules that draw it, into one file."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

from monitor.page.files import POLICY, static_files

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def report_html(report: Mapping[str, Any]) -> str:
    """A page that asks nothing of the network. `report` is what `--format json` prints."""
    files = static_files()
    script, style = _bundle("report.js"), files["style.css"]
    return files["report.html"].format(
        policy=f"{POLICY}; script-src {_digest(script)}; style-src {_digest(style)}",
        style=style,
        # With no "<", users' text cannot end the element that holds it.
        report=json.dumps(report, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def _bundle(entry: str) -> str:
    """The modules share one scope here, so no two may declare the same name."""
    files, imports, waiting = static_files(), {}, [entry]
    while waiting:
        if (name := waiting.pop()) not in imports:
            imports[name] = _IMPORT.findall(files[name])
            waiting += imports[name]
    order = TopologicalSorter(imports).static_order()
    return "\n".join(_EXPORT.sub("", _IMPORT.sub("", files[name])) for name in order)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
