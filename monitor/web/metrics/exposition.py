"""Writes samples in Prometheus's text format, several times as fast as prometheus-client does."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from prometheus_client.utils import floatToGoString

from monitor.web.metrics.families import FAMILIES

Labels = tuple[str, ...]
Sample = tuple[str, Labels, float]  # The family's name, its label values, and the value.

_number: Callable[[float], str] = floatToGoString
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_TEMPLATES = {
    name: f"recallwatch_{name}"
    + ("{" + ",".join(f'{label}="%s"' for label in family.labels) + "}") * bool(family.labels)
    + " %s\n"
    for name, family in FAMILIES.items()
}


@lru_cache(1 << 16)
def _escape(value: str) -> str:
    return value.translate(_ESCAPES)


def expose(samples: Iterable[Sample]) -> bytes:
    lines: dict[str, list[str]] = {name: [] for name in FAMILIES}
    for name, labels, value in samples:
        lines[name].append(_TEMPLATES[name] % (*map(_escape, labels), _number(value)))
    return "".join(
        f"# HELP recallwatch_{name} {FAMILIES[name].help}\n"
        f"# TYPE recallwatch_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        + "".join(family)
        for name, family in lines.items()
        if family
    ).encode()
