"""Works out a task's settings from samples of its two streams."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from monitor.config.flags import FLAG_FOR
from monitor.config.kafka import KafkaConfig
from monitor.config.paths import NOWHERE
from monitor.config.streams import check_topic
from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.config.text import list_some
from monitor.config.values import format_duration, format_rough_duration, parse_span
from monitor.connect import names
from monitor.connect.class_fields import ClassFields
from monitor.connect.draft import Draft
from monitor.connect.envelope import take_sample
from monitor.connect.findings import Findings
from monitor.connect.ids import Id, Match, candidates, is_time, match_ids
from monitor.connect.profile import Profile, read_messages
from monitor.connect.sample import TIME_FOR_SAMPLE, FileLog, Log, Sample, with_fields
from monitor.connect.shared_topic import separate
from monitor.connect.survey import Survey, horizon_for
from monitor.connect.topic import open_topics
from monitor.core.events import NO_TIME
from monitor.decode.numbers import BAD_TIME
from monitor.errors import UserError

_TIME_FOR_IDS = _TIME_FOR_DELAYS = 0.3
_MOST_SEGMENTS, _MOST_SEGMENT_VALUES, _MOST_TIMES = 2, 50, 6
_FEWEST_DELAYS = 100
_DEFAULT_HORIZON_MS = TaskConfig().horizon_ms


def infer_from_files(draft: Draft, paths: Mapping[Stream, str], seconds: float) -> Findings:
    logs = {stream: FileLog(Path(path), stream) for stream, path in paths.items()}
    return _Inference(draft, logs, False, seconds).settle()


def infer_from_topics(
    draft: Draft, kafka: KafkaConfig, topics: Mapping[Stream, str], seconds: float
) -> Findings:
    for topic in topics.values():
        try:
            check_topic(topic)
        except ValueError:
            raise UserError(f'"{topic}" is not a topic name; to read files, add --files') from None
    with open_topics(kafka, topics) as logs:
        findings = _Inference(draft, logs, len(set(topics.values())) == 1, seconds).settle()
    # Only now, as a shared topic is refused until it has its filters.
    for stream, topic in topics.items():
        draft.set(f"{stream}.topic", topic)
    draft.config()
    return findings


class _Inference:
    def __init__(self, draft: Draft, logs: Mapping[Stream, Log], is_shared: bool, seconds: float):
        self._draft, self._seconds = draft, seconds
        self._samples: dict[Stream, Sample] = {}
        self._profiles: dict[Stream, Profile] = {}
        for stream in STREAMS:
            self._samples[stream], envelope = take_sample(logs[stream], seconds * TIME_FOR_SAMPLE)
            if envelope:
                draft.set(f"{stream}.envelope", envelope)
            preset = draft.config().source(stream).preset
            self._profiles[stream] = Profile(read_messages(self._samples[stream], preset))
        if is_shared:
            profiles = separate(draft, self._samples["predictions"])
            self._profiles = dict(zip(STREAMS, profiles, strict=True))

    def settle(self) -> Findings:
        """Each step decodes the samples by what the earlier ones have settled."""
        draft = self._draft
        ClassFields(draft, self._samples, self._profiles).settle()
        self._find_names()
        for stream in STREAMS:
            self._find_time(stream)
        self._find_ids()
        self._find_segments()
        log, labels = self._samples["predictions"].log, self._samples["labels"]
        survey = Survey(draft.config(), log, labels, self._seconds * _TIME_FOR_DELAYS)
        self._settle_horizon(survey)
        survey.horizon_ms = draft.config().horizon_ms
        return Findings(draft.config(), self._samples, self._seconds, survey=survey)

    def _is_preset(self, stream: Stream, role: str) -> bool:
        return role in self._draft.config().source(stream).preset.fields

    def _find_names(self) -> None:
        roles: list[tuple[Stream, str, tuple[str, ...]]] = [
            ("predictions", "model", names.MODEL),
            ("predictions", "version", names.VERSION),
            ("labels", "deleted", names.DELETED),
        ]
        for stream, role, patterns in roles:
            if self._is_preset(stream, role):
                continue
            profile, place = self._profiles[stream], f"{stream}.fields.{role}"
            if found := names.named((f for f in profile.fields if f.values), patterns):
                self._draft.set(place, found[0].path)
            elif profile.has(role) and role != "deleted":
                self._draft.set(place, NOWHERE, f"{role} is not a name here.")
        if self._draft.get("predictions.envelope") == "seldon":
            models = self._samples["predictions"].count(self._draft.config(), "model")
            stems = {re.sub(r"_\d+$", "", name) for name in models}
            if len(stems) == 1 and not stems & models.keys():
                comment = "Each rollout is a version of one model."
                self._draft.set("predictions.fields.model", f"={stems.pop()}", comment)
                self._draft.set("predictions.fields.version", "model_name")

    def _find_time(self, stream: Stream) -> None:
        """Of several times, the latest is the event's own; the others are of its subject."""
        if self._is_preset(stream, "time"):
            return
        profile, sample, config = (
            self._profiles[stream],
            self._samples[stream],
            self._draft.config(),
        )
        is_one_file = len({each.log.name for each in self._samples.values()}) == 1
        is_one_file &= isinstance(sample.log, FileLog)
        medians_ms = {}
        for field in list(filter(is_time, profile.fields))[:_MOST_TIMES]:
            trial = with_fields(config, stream, time=field.path)
            try:
                times_ms = sample.events(trial)["time_ms"]
            except UserError:  # A table's dates may be ambiguous.
                continue
            times_ms = times_ms[times_ms != NO_TIME]
            is_own = not is_one_file or ("label" in field.name) == (stream == "labels")
            if len(times_ms) and np.mean(times_ms == BAD_TIME) < 0.01 and is_own:
                medians_ms[field.path] = np.median(times_ms)
        place = f"{stream}.fields.time"
        if options := sorted(medians_ms, key=lambda path: (path != "time", -medians_ms[path])):
            is_unsure = len(options) > 1 and options[0] != "time"
            doubt = (
                f"the event's time could also be {list_some(options[1:])}" if is_unsure else None
            )
            self._draft.set(place, self._draft.choose(place, "Which is the time?", options, doubt))
        elif profile.has("time"):
            self._draft.set(place, NOWHERE, "time is not this event's time.")

    def _find_ids(self) -> None:
        draft, options = self._draft, []
        for stream, other in (STREAMS, STREAMS[::-1]):
            found: list[Id] = candidates(self._profiles[stream], self._profiles[other])
            if given := draft.given.get(f"{stream}.fields.id"):
                found = [tuple(given)]
            elif self._is_preset(stream, "id"):
                found.insert(0, ())
            if not found:
                flag = FLAG_FOR[f"{stream}.fields.id"]
                name = self._samples[stream].log.name
                raise UserError(f"{name}: no field looks like an id; name it with {flag}")
            options.append(found)
        log, labels = self._samples["predictions"].log, self._samples["labels"]
        seconds = self._seconds * _TIME_FOR_IDS
        matches = match_ids(draft.config(), log, labels, (options[0], options[1]), seconds)
        best = self._pick(matches) if matches else Match(options[0][0], options[1][0], 0, 0, 0)
        for stream, id in zip(STREAMS, best[:2], strict=True):
            place, value = f"{stream}.fields.id", id[0] if len(id) == 1 else list(id)
            if id and (best.found or place in draft.given):
                draft.set(place, value)
            elif id:
                draft.guess(place, value, "no field shares its values with the other stream")
        if best.found and best.labels:
            draft.comments["labels.fields.id"] = f"{best.found:,} sampled labels join by this."

    def _pick(self, matches: list[Match]) -> Match:
        """A key that repeats a field pairs the same events, so is no rival."""
        distinct = {(m.found, m.agreement): m for m in reversed(matches)}
        rivals = {
            " = ".join(", ".join(id) or "the envelope's id" for id in match[:2]): match
            for match in matches
            if match in distinct.values()
        }
        texts = list(rivals)
        doubt = f"these share values too: {list_some(texts[1:])}" if texts[1:] else None
        is_open = rivals[texts[0]].labels and "labels.fields.id" not in self._draft.given
        place = "labels.fields.id" if is_open else "predictions.fields.id"
        return rivals.get(self._draft.choose(place, "Which ids join?", texts, doubt), matches[0])

    def _find_segments(self) -> None:
        profile, draft = self._profiles["predictions"], self._draft
        taken = [
            *(draft.get("predictions.fields") or {}).values(),
            draft.get("labels.fields.label"),
        ]
        taken += draft.get("predictions.where") or ()
        plausible = [
            field
            for field in profile.fields
            if field.path not in taken
            and 1 < len(field.values) <= min(_MOST_SEGMENT_VALUES, field.messages // 5)
            and not (field.is_fraction or is_time(field) or "[*]" in field.path)
        ]
        chosen = names.named(plausible, names.SEGMENT)[:_MOST_SEGMENTS]
        others = list_some(field.path for field in plausible if field not in chosen)
        if chosen:
            comment = "Scores are also kept for each value."
            paths = [field.path for field in chosen]
            draft.set("segments", paths, f"{comment} Others: {others}." if others else comment)
        elif others:
            draft.set("segments", [], f"To keep scores for each value, list any of: {others}.")

    def _settle_horizon(self, survey: Survey) -> None:
        """A horizon that is too short loses the slowest labels, so doubt makes it longer."""
        if given := self._draft.given.get("horizon"):
            self._draft.set("horizon", given)
            return
        # With no delay at all, the labels most likely carry their predictions' times.
        if not survey.delays_ms.any():
            doubt = "no delay was seen; it must outlast your slowest labels"
            horizon_ms = _DEFAULT_HORIZON_MS
        else:
            delay_ms = max(survey.delay_ms(0.999), survey.stated_delay_ms)
            horizon_ms = horizon_for(delay_ms)
            doubt = f"nearly all labels came within {format_rough_duration(delay_ms)}"
            if survey.history_ms >= 2 * horizon_ms and len(survey.delays_ms) >= _FEWEST_DELAYS:
                self._draft.set("horizon", format_duration(horizon_ms), f"{doubt.capitalize()}.")
                return
            history = format_rough_duration(survey.history_ms)
            doubt += f", but {len(survey.delays_ms):,} pairs over {history} cannot show the slowest"
            horizon_ms = max(horizon_ms, _DEFAULT_HORIZON_MS)
        question, options = "How late can a label come?", [format_duration(horizon_ms)]
        self._draft.set(
            "horizon", self._draft.choose("horizon", question, options, doubt, _is_span)
        )


def _is_span(text: str) -> bool:
    try:
        return bool(parse_span(text))
    except ValueError:
        return False
