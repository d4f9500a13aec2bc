"""Finds the fields whose values the two streams really share."""

import re
from collections.abc import Callable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from monitor.config.task import TaskConfig
from monitor.connect.profile import Field, Profile
from monitor.connect.sample import Log, Sample, with_fields
from monitor.connect.survey import Labels, agreement, search
from monitor.core.jit import Array

Id = tuple[str, ...]  # Its fields. With none, it is the one that the config has.

_MOST_CANDIDATES, _MOST_PARTS = 8, 6
_STANDARD_ERRORS = 4
_ENOUGH = 2000
_LEAST_VARIETY, _UNIQUE = 0.02, 0.9
_ID_NAME = re.compile(r"(^|_)(ids?|uuid|guid|key|ref|reference|number|no)$")
_TIME_NAME = re.compile(r"(^|_)(time|timestamp|ts|date|datetime|at)(_ms|_utc)?$")


class Match(NamedTuple):
    predictions: Id
    labels: Id
    found: int  # How many ids both have.
    labelled: int  # How many the labels have.
    agreement: float  # Its size: the classes may be swapped.

    @property
    def is_informed(self) -> bool:
        return bool(self.agreement * self.found**0.5 > _STANDARD_ERRORS)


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
    """Tries each id of the predictions against each of the labels, and returns the best."""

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
    finest = max(map(len, known.values()))
    matches: list[Match] = []
    for _, stretch in search(log, labels.events(config), config.horizon_ms, seconds):
        grown: set[tuple[Id, Id]] = set()
        for batch in stretch.batches if stretch else ():
            events = {id: decode(batch).block.events for id, decode in decoders.items()}
            for (ours, theirs), classes in predicted.items():
                is_found, places = known[theirs].find(events[ours])
                classes[places] = events[ours]["value"][is_found]
                grown |= {(ours, theirs)} if len(places) else set()
        matches = [match for match in matches if match[:2] not in grown]
        matches += [_match(pair, predicted[pair], known[pair[1]]) for pair in grown]
        if any(m.found >= _ENOUGH and m.is_informed and 2 * m.labelled > finest for m in matches):
            break
    return _best(sorted(matches, key=lambda match: list(predicted).index(match[:2])))


def _match(pair: tuple[Id, Id], predicted: Array, labels: Labels) -> Match:
    is_found = predicted >= 0
    kappa = agreement(predicted[is_found], labels.events["value"][is_found])
    return Match(*pair, int(is_found.sum()), len(labels), abs(kappa))


def _best(matches: list[Match]) -> list[Match]:
    """Those that the sample cannot tell apart. To share the most values is not enough."""
    # Two counters overlap whatever they count. Only the right ids make the model look informed.
    if informed := [match for match in matches if match.is_informed]:
        matches = _near_best(informed, lambda match: match.agreement, 0.5)
    # A customer's id is found more often than a payment's, but tells fewer labels apart.
    matches = _near_best(matches, lambda match: match.found, 0.01)
    matches = _near_best(matches, lambda match: match.labelled, 0.8)
    return sorted(_near_best(matches, lambda match: match.found, 0.5), key=lambda m: -m.found)


def _near_best(matches: list[Match], merit: Callable[[Match], float], share: float) -> list[Match]:
    best = max(map(merit, matches), default=0)
    return [match for match in matches if merit(match) >= share * best]
