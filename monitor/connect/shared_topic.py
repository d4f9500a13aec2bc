"""Works out how to tell predictions from labels where one topic has both."""

from monitor.config.paths import ANY_VALUE
from monitor.config.task import CLASS_ROLES, STREAMS
from monitor.config.text import list_some
from monitor.connect import names
from monitor.connect.class_fields import class_fields
from monitor.connect.draft import Draft
from monitor.connect.profile import Profile, read_messages
from monitor.connect.sample import Sample
from monitor.errors import UserError

_RARE = 0.002
_MOST_KINDS = 20


def separate(draft: Draft, sample: Sample) -> list[Profile]:
    """Sets the filters for a shared topic, and returns the fields of each stream."""
    whole = Profile(read_messages(sample, draft.config().predictions.preset), _RARE)
    for field in names.named(whole.fields, names.KIND):
        kinds = list(field.values)
        of_labels = [kind for kind in kinds if names.LABEL_EVENT.search(kind.lower())]
        others = [kind for kind in kinds if kind not in of_labels]
        of_predictions = [kind for kind in others if names.PREDICTION_EVENT.search(kind.lower())]
        if not (of_predictions and 1 < len(kinds) <= _MOST_KINDS):
            continue
        if not of_labels:
            of_labels = [kind for kind in kinds if kind not in of_predictions]
            others = of_predictions
        draft.set("predictions.where", {field.path: of_predictions})
        # Not `where`: a rare kind of label that the sample lacks would be dropped in silence.
        comment = f"That leaves {list_some(of_labels)}."
        draft.set("labels.unless", {field.path: others}, comment)
        if others != of_predictions:
            doubt = (
                f"{list_some(sorted(set(others) - set(of_predictions)))}: read by neither stream"
            )
            draft.guess("labels.unless", {field.path: others}, doubt)
        return [
            Profile(m for m in whole.messages if set(m.get(field.path, ())) & set(wanted))
            for wanted in (of_predictions, of_labels)
        ]
    paths = _telling_fields(draft, whole)
    if len(set(paths)) < len(STREAMS):
        raise UserError(
            f"{sample.log.name}: nothing tells predictions from labels; "
            "name a field that only each has, with --prediction and --label"
        )
    for stream, path in zip(STREAMS, paths, strict=True):
        draft.set(f"{stream}.where", {path: ANY_VALUE}, "Both streams are on this topic.")
    return [Profile(message for message in whole.messages if path in message) for path in paths]


def _telling_fields(draft: Draft, whole: Profile) -> list[str]:
    """That of the predictions, and that of the labels, as far as they are found."""
    paths = []
    for stream, role in CLASS_ROLES.items():
        options = names.named(class_fields(whole, stream), names.CLASS_FIELDS[stream])
        if stream == "predictions":
            sure = names.named(options, names.CLASS_FIELDS[stream][:1])
            options = sure or names.named(whole.fields, names.SCORE) or options
        given = draft.given.get(f"{stream}.fields.{role}")
        paths += [given] if given else [field.path for field in options[:1]]
    return paths
