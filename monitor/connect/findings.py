"""Says how a task's sample events parse and join, and what is wrong if they do not."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from monitor.config.daemon import Config
from monitor.config.paths import as_written
from monitor.config.task import CLASS_ROLES, STREAMS, Stream, TaskConfig
from monitor.config.text import as_yaml, list_some, printable
from monitor.config.values import format_duration, format_rough_duration, format_time
from monitor.connect.id_spelling import mask, near_miss
from monitor.connect.ids import candidates, match_ids
from monitor.connect.memory import describe_memory
from monitor.connect.profile import Profile, read_messages
from monitor.connect.sample import TIME_FOR_SAMPLE, Decoded, Sample, join_events
from monitor.connect.survey import Survey, agreement, horizon_for, reused_share, with_series
from monitor.connect.topic import TopicLog, open_topics
from monitor.core.events import DELETION, FILTERED, INVALID, LABEL, NO_TIME, Cause
from monitor.decode.decoder import Decoder, explain

_TIME_FOR_JOIN, _TIME_FOR_CAUSE = 0.6, 0.2
_TOLERATED = 0.01  # The share of events that may be invalid, late or reused.
# A cause is looked for if the share that joins is surely under one, or seems under the other.
_NEARLY_ALL, _MOST = 0.95, 0.8
_FEWEST_COMPARED, _CHANCE_AGREEMENT = 100, 0.05


def examine(config: Config, name: str, seconds: float, least_joined: float) -> "Findings":
    task = config.tasks[name]
    if not task.topics:
        return Findings(task, {}, seconds, least_joined)
    with open_topics(config.kafka, task.topics) as logs:
        for stream, log in logs.items():
            needs_keys = Decoder(task, stream, task.classes).reads_key
            log.read_as(task.source(stream).envelope, needs_keys)
        samples = {stream: Sample(log, seconds * TIME_FOR_SAMPLE) for stream, log in logs.items()}
        return Findings(task, samples, seconds, least_joined)


def _percent(share: float) -> str:
    """It never rounds to none or all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{min(share, 0.999) if share < 1 else 1:.1%}".replace(".0%", "%")


class Findings:
    def __init__(
        self,
        config: TaskConfig,
        samples: Mapping[Stream, Sample],
        seconds: float,
        least_joined: float = 0.5,
        survey: Survey | None = None,
    ) -> None:
        self._config = config.model_copy(update={"sample": 1.0})
        self._given, self._samples, self._seconds = config, samples, seconds
        self._rows: list[tuple[str, str]] = []
        self._notes: list[str] = []
        self.problems: list[str] = []
        self._causes: Counter[Cause] = Counter()
        usable = [self._parse(stream) for stream in STREAMS]
        if all(usable):
            log, labels = samples["predictions"].log, samples["labels"]
            survey = survey or Survey(self._config, log, labels, seconds * _TIME_FOR_JOIN)
            self._join(survey, least_joined)
        elif self._causes[Cause.bad_id] and len(samples) == len(STREAMS):
            self.problems += filter(None, [self._other_fields()])

    def lines(self) -> Iterator[str]:
        for key, rows in itertools.groupby(self._rows, key=lambda row: row[0]):
            for number, (_, text) in enumerate(rows):
                yield printable(f"  {'' if number else key:<12} {text}")
        for key, texts in (("note", self._notes), ("PROBLEM", self.problems)):
            yield from (printable(f"  {key:<12} {text}") for text in texts)

    def _parse(self, stream: Stream) -> bool:
        """Returns whether any event can be joined."""
        if (sample := self._samples.get(stream)) is None:
            self._rows.append((stream, "come over HTTP, so can be neither sampled nor joined here"))
            return False
        log = sample.log
        if not sample.records:
            self.problems.append(f"{log.name} is empty, so nothing shows that {stream} can be read")
            return False
        kinds, causes = np.zeros(INVALID + 1, np.int64), Counter[Cause]()
        faults: dict[Cause, str] = {}
        example = None
        for decoded in sample.decode(self._config):
            events = decoded.block.events
            kinds += np.bincount(events["kind"], minlength=len(kinds))
            rejected = np.flatnonzero(events["kind"] == INVALID)
            causes.update(map(Cause, events["value"][rejected].tolist()))
            for first in rejected[np.unique(events["value"][rejected], return_index=True)[1]]:
                faults.setdefault(*explain(decoded.block, int(first)))
            example = example or self._example(stream, decoded)
        valid = int(kinds[: LABEL + 1].sum())
        counts = {
            "deletions": kinds[DELETION],
            "filtered": kinds[FILTERED],
            "invalid": kinds[INVALID],
        }
        outcome = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
        what = f"the first {sample.records:,} records"
        if isinstance(log, TopicLog):
            what = f"the newest {sample.records:,} of {log.size:,} records, in {log.formats}"
        self._rows.append((stream, f"{log.name}: {what}: {valid:,} valid{outcome}"))
        self._rows += [(stream, example)] if example else []
        for cause, count in causes.most_common():
            text = f"{count:,} {stream} are invalid, as {cause.name}: {faults[cause]}"
            if cause == Cause.unknown_class:
                text += self._unknown_classes(sample)
            is_minor = causes.total() <= _TOLERATED * valid and cause != Cause.unknown_class
            (self._notes if is_minor else self.problems).append(text)
        if not (valid or causes):
            self.problems.append(f"all {stream} are filtered out; mend where, unless or envelope")
        self._causes += causes
        return valid > 0

    def _example(self, stream: Stream, decoded: Decoded) -> str | None:
        block, source = decoded.block, self._config.source(stream)
        if not len(valid := np.flatnonzero(block.events["kind"] <= LABEL)):
            return None
        event = block.events[row := valid[-1]]
        id = " ".join(mask(decoded.texts(path)[row] or "") for path in source.paths("id"))
        parts = {"id like": f'"{id}"', "class": self._config.classes[event["value"]]}
        for role in ("score", "model", "version") if stream == "predictions" else ():
            parts[role] = decoded.texts(source.paths(role)[0])[row]
        parts |= {name: c.values[c.codes[row]] or "missing" for name, c in block.segments.items()}
        if event["time_ms"] != NO_TIME:
            parts["time"] = str(format_time(int(event["time_ms"]), "seconds"))
        return "one reads: " + ", ".join(f"{key} {text}" for key, text in parts.items() if text)

    def _unknown_classes(self, sample: Sample) -> str:
        source, config = self._config.source(sample.stream), self._config
        role = CLASS_ROLES[sample.stream]
        unknown: Counter[str] = Counter()
        for decoded in sample.decode(config):
            events = decoded.block.events
            is_unknown = (events["kind"] == INVALID) & (events["value"] == Cause.unknown_class)
            unknown.update(filter(None, decoded.texts(source.paths(role)[0])[is_unknown]))
        listed = list_some(f"{text[:40]} ({count:,})" for text, count in unknown.most_common())
        return f", or to {sample.stream}.aliases. Seen: {listed}" if unknown else ""

    def _join(self, survey: Survey, least_joined: float) -> None:
        joined, judged = survey.joined, int(survey.is_judged.sum())
        share = f"{_percent(joined.estimate)} of labels join a prediction"
        if joined.low < joined.high:
            share = f"about {share} ({_percent(joined.low)} to {_percent(joined.high)})"
        read = sum(era.records for era in survey.eras)
        basis = f"all {read:,} records of the predictions"
        if not survey.is_exact:
            recent, older = (_percent(era.read) for era in survey.eras)
            basis = f"{read:,} records, spread over {recent} of the recent predictions"
            if survey.eras[1].stretches:
                basis += f" and {older} of the older ones"
        self._rows += [("join", share), ("join", f"{judged:,} labels were looked for in {basis}")]
        if early := len(survey.labels) - judged:
            self._rows.append(
                ("join", f"{early:,} more came too near the predictions' start to judge")
            )
        if len(survey.delays_ms):
            self._delays(survey)
        self._rows += [("memory", text) for text in describe_memory(survey, self._given)]
        in_time = 1 - survey.late_share
        is_sparse = joined.high < _NEARLY_ALL * in_time or joined.estimate < _MOST * in_time
        is_odd = self._doubts(survey)
        if (is_sparse or is_odd) and (advice := self._other_fields()):
            self.problems.append(advice)
        elif is_sparse and (advice := self._other_spelling()):
            (self.problems if joined.estimate < least_joined else self._notes).append(advice)
        if joined.high < least_joined:
            text = f"under {_percent(least_joined)} of labels join"
            if not self.problems:
                text += (
                    ", and no other field or spelling does better; check that both topics are about"
                    " the same events and that predictions are retained until their labels come,"
                    " or lower --min-joined"
                )
            self.problems.append(text)
        elif not len(survey.delays_ms) and least_joined:
            self.problems.append("no label was seen to join; raise --seconds to read more")
        elif joined.low < least_joined:
            self._notes.append("too little was read to be sure of the share; raise --seconds")

    def _delays(self, survey: Survey) -> None:
        if not survey.first_ms:
            self._rows.append(("delay", "not known, as the events have no times"))
            return
        half, most, longest = (format_rough_duration(survey.delay_ms(q)) for q in (0.5, 0.99, 1))
        horizon = format_duration(self._config.horizon_ms)
        text = f"half within {half}, 99% within {most}, at most {longest}; the horizon is {horizon}"
        self._rows.append(("delay", text))
        if survey.history_ms < 2 * survey.delay_ms(0.99):
            history = format_rough_duration(survey.history_ms)
            self._rows.append(
                ("delay", f"predictions go back only {history}, which hides any longer")
            )
        if late := survey.late_share:
            enough = format_duration(horizon_for(survey.delay_ms(0.999 if late > 0.001 else 1)))
            (self.problems if late > _TOLERATED else self._notes).append(
                f"the horizon is too short: {_percent(late)} of the labels that have a prediction "
                f"are more than {horizon} from it; set horizon: {enough}"
            )

    def _doubts(self, survey: Survey) -> bool:
        """Notes what joins, and yet gives wrong numbers. Returns whether the id may be to blame."""
        config = self._config
        newest = join_events(list(map(with_series, self._samples["predictions"].decode(config))))
        reused = max(reused_share(events, config.horizon_ms) for events in (newest, survey.found))
        if reused > _TOLERATED:
            self.problems.append(
                f"ids are reused: {_percent(reused)} of predictions overwrite another of the same "
                "id, model and version; use an id that is unique, or list several fields as the id"
            )
        predicted, actual = (events["value"] for events in survey.pairs)
        seen = np.unique(survey.labels.events["value"])
        if len(seen) == 1 and not config.default_label:
            self._notes.append(
                f"every label is {config.classes[seen[0]]}; if the other class is never sent, "
                "the ratios are wrong until you set default_label"
            )
        is_comparable = len(seen) > 1 and len(actual) >= _FEWEST_COMPARED
        if is_chance := is_comparable and agreement(predicted, actual) < _CHANCE_AGREEMENT:
            self._notes.append(
                "predictions agree with their labels no more than by chance; unless the model "
                "is that bad, check the ids, the aliases, the order of classes and the threshold"
            )
        if is_comparable and np.array_equal(predicted, actual):
            self._notes.append(
                "every prediction equals its label; unless the model is that good, "
                "check that neither field is a copy of the other"
            )
        return is_chance or reused > _TOLERATED

    def _other_spelling(self) -> str | None:
        log, labels = self._samples["predictions"].log, self._samples["labels"]
        way = near_miss(self._config, log, labels, self._seconds * _TIME_FOR_CAUSE)
        return way and f"the ids {way}; they must match exactly, so have one producer change them"

    def _other_fields(self) -> str | None:
        config, (predictions, labels) = self._config, (self._samples[s] for s in STREAMS)
        ours, theirs = (
            Profile(read_messages(sample, config.source(sample.stream).preset), 0.1)
            for sample in (predictions, labels)
        )
        ids = [(), *candidates(ours, theirs)], [(), *candidates(theirs, ours)]
        matches = match_ids(config, predictions.log, labels, ids, self._seconds * _TIME_FOR_CAUSE)
        if not matches or any(match[:2] == ((), ()) for match in matches):
            return None
        best = matches[0]
        now = " and ".join(
            ", ".join(map(as_written, config.source(stream).paths("id"))) for stream in STREAMS
        )
        changes = " and ".join(
            f"{stream}.fields.id to {id[0] if len(id) == 1 else as_yaml(list(id))}"
            for stream, id in zip(STREAMS, best[:2], strict=True)
            if id
        )
        return (
            f"the id is in the wrong field: others pair the events better than {now}; "
            f"set {changes}, by which {best.found:,} labels were seen to join"
        )
