"""Packs a script, the modules that it imports and the style into one HTML file."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def status_html() -> str:
    return _page("status.js", "'self'", None)


def report_html(report: Mapping[str, Any]) -> str:
    """A page that asks nothing of the network. `report` is what `--format json` prints."""
    return _page("report.js", "'none'", report)


def _page(entry: str, may_fetch: str, report: Mapping[str, Any] | None) -> str:
    script, style = _with_imports(entry, set()), _read("style.css")
    return _read("page.html").format(
        policy=f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"connect-src {may_fetch}; script-src {_digest(script)}; style-src {_digest(style)}; "
        "require-trusted-types-for 'script'",
        icon=quote(_read("icon.svg")),
        style=style,
        # With no "<", users' text cannot end the element that holds it.
        report=json.dumps(report, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def _with_imports(name: str, included: set[str]) -> str:
    """The modules share one scope here, so no two may declare the same name."""
    if name in included:
        return ""
    included.add(name)
    text = _read(name)
    imported = "".join(_with_imports(other, included) for other in _IMPORT.findall(text))
    return imported + _EXPORT.sub("", _IMPORT.sub("", text))


def _read(name: str) -> str:
    return Path(__file__).with_name("static").joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
