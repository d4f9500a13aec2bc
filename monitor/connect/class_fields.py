"""Works out where the classes and scores are, what the classes are, and which is positive."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from monitor.config.inferred_classes import UnclearClassesError
from monitor.config.paths import NOWHERE
from monitor.config.task import CLASS_ROLES, MAX_CLASSES, Stream
from monitor.config.text import list_some, printable
from monitor.config.values import class_key
from monitor.connect import names
from monitor.connect.classes import settle_classes
from monitor.connect.draft import Draft
from monitor.connect.ids import is_time
from monitor.connect.profile import Field, Profile, as_number
from monitor.connect.sample import Sample
from monitor.decode.fields import Fields
from monitor.decode.members import split
from monitor.errors import UserError

_FIELDS = "predictions.fields"
_SURE_RANKS = 2


def _may_be_classes(values: Counter[str]) -> bool:
    """Classes repeat. This is also what keeps ids out of the config."""
    return 0 < len(values) <= max(2, min(MAX_CLASSES, values.total() // 2))


def class_fields(profile: Profile, stream: Stream) -> list[Field]:
    """The likeliest first."""
    other_roles = (*names.MODEL, *names.VERSION, *names.DELETED, r"(.*_)?ids?")
    usable = [
        field
        for field in profile.fields
        if _may_be_classes(field.values) and not (field.is_fraction or is_time(field))
    ]
    by_name = names.named(usable, names.CLASS_FIELDS[stream])
    rest = [f for f in usable if len(f.values) > 1 and not names.named([f], other_roles)]
    theirs = names.CLASS_FIELDS["labels" if stream == "predictions" else "predictions"][:1]
    rest.sort(key=lambda f: (bool(names.named([f], theirs)), len(f.values)))
    return by_name + [field for field in rest if field not in by_name]


class ClassFields:
    def __init__(
        self, draft: Draft, samples: Mapping[Stream, Sample], profiles: Mapping[Stream, Profile]
    ) -> None:
        self._draft, self._samples, self._profiles = draft, samples, profiles
        self._width = 0  # Of an array with a score for each class.
        self._score_paths: dict[str, str] = {}  # Or by class, where each has a field.
        self._needs_threshold = False

    def settle(self) -> None:
        draft = self._draft
        if (
            "labels.fields.label" in draft.given
            or "label" not in draft.config().labels.preset.fields
        ):
            self._choose_class_field("labels", class_fields(self._profiles["labels"], "labels"))
        actual = self._count("labels")
        predicted = self._read_preset()
        if predicted is None:
            predicted = self._find_predictions(actual)
        try:
            settle_classes(draft, predicted, actual, self._width, len(self._score_paths))
        except UnclearClassesError as error:
            what = printable(error.problem)
            if len(actual) == 1:
                raise UserError(f"{what}; name the other with --positive") from None
            raise self._lacks("labels", what) from None
        if self._score_paths:
            self._settle_score_paths()
        if self._needs_threshold or "threshold" in draft.given:
            self._settle_threshold()
        elif predicted and not draft.get(f"{_FIELDS}.scores"):
            self._settle_score()

    def _count(self, stream: Stream, role: str | None = None) -> Counter[str]:
        sample, role = self._samples[stream], role or CLASS_ROLES[stream]
        counts = sample.count(self._draft.config(), role)
        fractions = Field("", values=counts).is_fraction
        if not (_may_be_classes(counts) or fractions):
            what = (
                f"{len(counts):,} different values, which are no classes" if counts else "no values"
            )
            raise self._lacks(stream, f"the {role} has {what}")
        return counts

    def _lacks(self, stream: Stream, what: str) -> UserError:
        paths = list_some(field.path for field in self._profiles[stream].fields) or "none"
        return UserError(
            f"{self._samples[stream].log.name}: {what}; name its field with "
            f"--{CLASS_ROLES[stream]}. The fields are: {paths}"
        )

    def _choose_class_field(self, stream: Stream, options: list[Field]) -> None:
        role, patterns = CLASS_ROLES[stream], names.CLASS_FIELDS[stream]
        place = f"{stream}.fields.{role}"
        if not (options or place in self._draft.given):
            raise self._lacks(stream, f"no field looks like the {role}")
        ranks = [names.rank(field, patterns) for field in options]
        doubt = None
        if ranks and ranks[0] >= _SURE_RANKS:
            doubt = f"no field is named like a {role}"
        if ranks and ranks.count(ranks[0]) > 1:
            doubt = f"the {role} could also be {list_some(f.path for f in options[1:])}"
        elif ranks and ranks[0] == _SURE_RANKS:
            doubt = f"only its name and its few values suggest that this is the {role}"
        elif ranks and stream == "predictions" and len(options[0].values) == 1:
            doubt = "it has the same value in every event that was sampled"
        paths = [field.path for field in options]
        self._draft.set(place, self._draft.choose(place, f"Which is the {role}?", paths, doubt))

    def _read_preset(self) -> Counter[str] | None:
        """The predicted classes, or None if the envelope does not find the model's answer."""
        config, sample = self._draft.config(), self._samples["predictions"]
        if f"{_FIELDS}.prediction" in self._draft.given or not config.predictions.paths("output"):
            return None
        if sample.count(config, "prediction"):
            return self._count("predictions")
        if outputs := sample.count(config, "output"):
            self._needs_threshold = Field("", values=outputs).is_fraction
            return Counter() if self._needs_threshold else self._count("predictions", "output")
        if sample.count(config, "score"):
            self._needs_threshold = True
            return Counter()
        fields = max(sample.decode(config), key=lambda each: each.is_answer.sum()).fields
        data, spans = fields.opened(config.predictions.paths("output")[0])
        rows = split(data, spans)
        numbers = Fields.of(data, rows.spans).scores("", None)
        if not len(numbers) or np.isnan(numbers).all():
            return None
        width = int(np.median(rows.counts[rows.counts > 0]))
        table = numbers[np.repeat(rows.counts == width, rows.counts)].reshape(-1, width)
        if config.predictions.paths("scores"):
            self._width = width
        elif np.allclose(table.sum(axis=1), 1, atol=0.02):
            self._width = width
            self._draft.set(f"{_FIELDS}.scores", "[*]", "The columns add up to 1.")
        else:
            doubt = "the output has several columns, and the first is taken as the class"
            self._draft.guess(f"{_FIELDS}.prediction", "[*][0]", doubt)
            return self._count("predictions")
        return Counter()

    def _find_predictions(self, actual: Counter[str]) -> Counter[str]:
        """Goes by names first, and then by which field has the labels' values."""
        profile, patterns = self._profiles["predictions"], names.CLASS_FIELDS["predictions"]
        known = set(map(class_key, actual))
        own = self._draft.get("labels.fields.label") if self._is_one_source else None
        options = [field for field in class_fields(profile, "predictions") if field.path != own]
        listing, listed = profile.listed_scores()
        if listed:  # Its order may be fixed, so that the first entry is not the model's choice.
            options = [field for field in options if not field.path.startswith(f"{listing}[")]
        options.sort(
            key=lambda f: (names.rank(f, patterns), known.isdisjoint(map(class_key, f.values)))
        )
        is_named = bool(options) and names.rank(options[0], patterns) < _SURE_RANKS
        is_given = f"{_FIELDS}.prediction" in self._draft.given
        self._score_paths = listed or self._find_class_scores(actual)
        has_scores = self._score_paths or self._width
        if is_given or is_named or not (has_scores or self._find_lone_score()):
            self._choose_class_field("predictions", options)
            return self._count("predictions")
        if profile.has("prediction"):  # It is not a class, so must not be read as one.
            self._draft.set(f"{_FIELDS}.prediction", NOWHERE)
        return _count_highest(profile, listed) if listed else Counter()

    @property
    def _is_one_source(self) -> bool:
        logs = {sample.log.name for sample in self._samples.values()}
        return len(logs) == 1 and not self._draft.get("labels.unless")

    def _find_class_scores(self, classes: Iterable[str]) -> dict[str, str]:
        """The path of each, unless they are in one array or nowhere."""
        fields = self._profiles["predictions"].fields
        patterns = (*names.SCORE, *names.CLASS_FIELDS["predictions"])
        if arrays := names.named((f for f in fields if len(f.lengths) == 1), patterns):
            self._width = next(iter(arrays[0].lengths))
            self._draft.set(f"{_FIELDS}.scores", arrays[0].path)
            return {}
        fractions = [field for field in fields if field.is_fraction]
        found = {name: names.named(fractions, names.score_of(name)) for name in classes}
        if len(found) < 2 or not all(found.values()):
            return {}
        return {name: each[0].path for name, each in found.items()}

    def _settle_score_paths(self) -> None:
        """Their keys must be classes, so they wait until those and their aliases are known."""
        config = self._draft.config()
        aliases = config.labels.aliases | config.predictions.aliases
        paths = {aliases.get(name, name): path for name, path in self._score_paths.items()}
        self._draft.set(f"{_FIELDS}.scores", paths)

    def _score_fields(self) -> list[Field]:
        fields = self._profiles["predictions"].fields
        scores = names.named((field for field in fields if field.is_graded), names.SCORE)
        fractions = (field for field in fields if field.is_fraction)
        return scores or names.named(fractions, names.CLASS_FIELDS["predictions"])

    def _find_lone_score(self) -> bool:
        if not (paths := [field.path for field in self._score_fields()]):
            return False
        place = f"{_FIELDS}.score"
        doubt = f"the score could also be {list_some(paths[1:])}" if paths[1:] else None
        self._draft.set(place, self._draft.choose(place, "Which is the score?", paths, doubt))
        self._needs_threshold = True
        return True

    def _settle_threshold(self) -> None:
        if len(self._draft.get("classes")) > 2:
            raise self._lacks("predictions", "one score cannot decide among over two classes")
        doubt = "the events have a score and no class; set the one at which your service acts"
        question = "At what score is a prediction positive?"
        threshold = self._draft.choose("threshold", question, ["0.5"], doubt, _is_finite)
        self._draft.set("threshold", threshold)

    def _settle_score(self) -> None:
        """In a binary task it must be the positive class's, and not the model's confidence."""
        draft, place = self._draft, f"{_FIELDS}.score"
        if not (options := self._score_fields()):
            return
        if not draft.get("predictions.envelope") or draft.get(f"{_FIELDS}.prediction"):
            draft.set(place, options[0].path)
        config = draft.config()
        if config.positive_class is None or not draft.get(place):
            return
        (score,), (answer,) = map(config.predictions.paths, ("score", "prediction"))
        parts = [decoded.fields for decoded in self._samples["predictions"].decode(config)]
        values = np.concatenate([fields.scores(score, None) for fields in parts])
        is_high = np.concatenate([f.holds(answer, [config.positive_class]) for f in parts])
        high, low = (values[side & ~np.isnan(values)] for side in (is_high, ~is_high))
        if len(high) and len(low) and np.median(low) >= np.quantile(high, 0.05):
            comment = f"{options[0].path} is not read: it is not the positive class's score."
            draft.set(place, NOWHERE, comment)


def _count_highest(profile: Profile, paths: Mapping[str, str]) -> Counter[str]:
    """How often each class has the highest score, and once more, so that none is missed."""
    counts = Counter(paths.keys())
    for message in profile.messages:
        if scores := {n: as_number(str(message[p][0])) for n, p in paths.items() if p in message}:
            counts[max(scores, key=lambda name: scores[name] or 0)] += 1
    return counts


def _is_finite(text: str) -> bool:
    return "," not in text and (number := as_number(text)) is not None and bool(np.isfinite(number))
