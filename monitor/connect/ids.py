"""Finds the fields whose values the two streams really share, or says how near they come."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, product
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from monitor.config.task import TaskConfig
from monitor.connect.profile import Field, Profile
from monitor.connect.sample import Decoded, Log, Sample, source_of, with_fields
from monitor.connect.survey import Labels, agreement, search, search_from
from monitor.core.jit import Array

Id = tuple[str, ...]  # Its fields. With none, it is the one that the config has.

_MOST_CANDIDATES, _MOST_PARTS = 8, 6
_ENOUGH, _FEWEST_ALIKE = 2000, 10
_LEAST_VARIETY, _UNIQUE = 0.02, 0.9
_ID_NAME = re.compile(r"(^|_)(ids?|uuid|guid|key|ref|reference|number|no)$")
_TIME_NAME = re.compile(r"(^|_)(time|timestamp|ts|date|datetime|at)(_ms|_utc)?$")
_AFFIXES = re.compile(r"^([a-z]+[-_:/.#|]+)+|^[a-z]+(?=\d+$)|[-_:/.#|@][a-z]+$|:\d{1,5}$")


class Match(NamedTuple):
    predictions: Id
    labels: Id
    found: int  # How many ids both have.
    agreement: float


def is_time(field: Field) -> bool:
    return bool(_TIME_NAME.search(field.leaf))


def candidates(profile: Profile, other: Profile) -> list[Id]:
    """The likeliest first: single fields, and then pairs that are unique only together."""
    usable = [f for f in profile.fields if f.values and not (f.is_fraction or is_time(f))]
    singles = [
        f for f in usable if f.variety > _LEAST_VARIETY and len(f.values) > min(2, f.messages - 1)
    ]
    singles.sort(
        key=lambda f: (not _ID_NAME.search(f.leaf), f.path[0] == "$", -round(f.variety, 1))
    )
    shared = {field.leaf for field in other.fields}
    parts = [f for f in usable if f.leaf in shared and f.variety < _UNIQUE and len(f.values) > 1]
    parts = sorted(parts, key=lambda f: (not _ID_NAME.search(f.leaf), -f.variety))[:_MOST_PARTS]
    pairs = [
        (one.path, two.path)
        for one, two in combinations(sorted(parts, key=lambda field: field.leaf), 2)
        if _variety(profile, one.path, two.path) > max(_UNIQUE, one.variety, two.variety)
    ]
    return [*((field.path,) for field in singles[:_MOST_CANDIDATES]), *pairs[:_MOST_PARTS]]


def _variety(profile: Profile, *paths: str) -> float:
    seen = {tuple(tuple(message.get(path, ())) for path in paths) for message in profile.messages}
    return len(seen) / len(profile.messages)


def match_ids(
    config: TaskConfig, log: Log, labels: Sample, ids: tuple[list[Id], list[Id]], seconds: float
) -> list[Match]:
    """Tries each id of the predictions against each of the labels. The best comes first."""

    def trying(stream: Log, id: Id) -> TaskConfig:
        return with_fields(config, stream.stream, id=id) if id else config

    decoders = {id: log.decoder(trying(log, id)) for id in ids[0]}
    known = {id: Labels(labels.events(trying(labels.log, id))) for id in ids[1]}
    # The class that is predicted for each label, for each way of pairing them.
    predicted = {
        (ours, theirs): np.full(len(known[theirs]), -1, np.int16)
        for ours, theirs in product(*ids)
        if max(1, len(ours)) == max(1, len(theirs)) or not (ours and theirs)
    }
    for _, stretch in search(log, search_from(labels.events(config), config), seconds):
        for batch in stretch.batches if stretch else ():
            events = {id: decode(batch).block.events for id, decode in decoders.items()}
            for (ours, theirs), classes in predicted.items():
                is_found, places = known[theirs].find(events[ours])
                classes[places] = events[ours]["value"][is_found]
        if sorted(map(_count, predicted.values()))[-1:] >= [5 * _ENOUGH]:
            break
    matches = [
        Match(*pair, _count(classes), _agreement(classes, known[pair[1]]))
        for pair, classes in predicted.items()
    ]
    most = max((match.found for match in matches), default=0)
    # Two counters overlap whatever they count. Only the right pair makes the model look informed.
    rivals = [match for match in matches if match.found and 2 * match.found >= most]
    best = max((abs(match.agreement) for match in rivals), default=0)
    return sorted(rivals, key=lambda m: (2 * abs(m.agreement) < best, -m.found))


def _count(classes: Array) -> int:
    return int((classes >= 0).sum())


def _agreement(classes: Array, labels: Labels) -> float:
    return agreement(classes[classes >= 0], labels.events["value"][classes >= 0])


def near_miss(config: TaskConfig, log: Log, labels: Sample, seconds: float) -> str | None:
    """How the ids differ, if many would join but for their spelling. It quotes no id."""
    known = {
        _loosely(id): id for each in labels.decode(config) for id in _ids(config, labels.log, each)
    }
    known.pop("", None)
    exact, decode = set(known.values()), log.decoder(config)
    pairs: dict[str, str] = {}
    joined = set()
    for _, stretch in search(log, search_from(labels.events(config), config), seconds):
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
    paths = source_of(config, log.stream).paths("id")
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
