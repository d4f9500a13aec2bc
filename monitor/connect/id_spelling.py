"""Says how ids differ that would join but for their spelling, and quotes none of them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from os.path import commonprefix

from monitor.config.task import TaskConfig
from monitor.connect.sample import Decoded, Log, Sample
from monitor.connect.survey import search

_ENOUGH, _FEWEST_ALIKE = 2000, 10
_AFFIXES = re.compile(r"^([a-z]+[-_:/.#|]+)+|^[a-z]+(?=\d+$)|[-_:/.#|@][a-z]+$|:\d{1,5}$")


def near_miss(config: TaskConfig, log: Log, labels: Sample, seconds: float) -> str | None:
    """None unless enough of them differ to matter."""
    known = {
        _loosely(id): id for each in labels.decode(config) for id in _ids(config, labels.log, each)
    }
    known.pop("", None)
    exact, decode = set(known.values()), log.decoder(config)
    pairs: dict[str, str] = {}
    joined = set()
    for _, stretch in search(log, labels.events(config), config.horizon_ms, seconds):
        for batch in stretch.batches if stretch else ():
            for id in _ids(config, log, decode(batch)):
                if id in exact:
                    joined.add(id)
                elif (other := known.get(_loosely(id))) is not None:
                    pairs[other] = id
        if len(pairs) >= _ENOUGH:
            break
    misses = [(ours, theirs) for theirs, ours in pairs.items() if theirs not in joined]
    if len(misses) <= len(joined) / 20 or not misses:
        return None
    kind = Counter(_difference(*pair) for pair in misses).most_common(1)[0][0]
    misses = [pair for pair in misses if _difference(*pair) == kind]
    ours, theirs = ([pair[side] for pair in misses] for side in (0, 1))
    return (
        f"differ {kind}: predictions have ids like {_form(ours)}, and labels like {_form(theirs)}"
    )


def _ids(config: TaskConfig, log: Log, decoded: Decoded) -> Iterator[str]:
    paths = config.source(log.stream).paths("id")
    for parts in zip(*(decoded.texts(path)[decoded.is_answer] for path in paths), strict=True):
        if None not in parts:
            yield " ".join(parts)


def _bare(id: str) -> str:
    return re.sub(r"[\W_]", "", id.casefold())


def _loosely(id: str) -> str:
    return _bare(_AFFIXES.sub("", id.strip().casefold())).lstrip("0")


def _difference(one: str, other: str) -> str:
    ways: dict[str, Callable[[str], str]] = {
        "in case": str.casefold,
        "in padding": lambda id: id.strip().casefold(),
        "in punctuation": _bare,
        "in leading zeros": lambda id: re.sub(r"(?<!\d)0+", "", id),
        "by a batch's row number": lambda id: re.sub(r":\d+$", "", id),
    }
    if way := next((way for way, fold in ways.items() if fold(one) == fold(other)), None):
        return way
    shorter, longer = sorted([_bare(one), _bare(other)], key=len)
    return "by a suffix" if longer.startswith(shorter) else "in their prefix"


def mask(id: str) -> str:
    """An id may identify a person, so only its form is shown."""
    return "".join(
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in id
    )


def _form(ids: list[str]) -> str:
    """Masked, except for a word that many different ids begin with."""
    shared = commonprefix(ids)  # noqa: RUF071
    start = re.split(r"\d", shared)[0] if len(set(ids)) >= _FEWEST_ALIKE else ""
    return f'"{start}{mask(ids[0][len(start) :])}"'
