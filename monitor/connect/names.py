"""What people call their fields and classes. Each list has the surest first."""

import re
from collections.abc import Iterable, Sequence

from monitor.connect.profile import Field, words_of

# A label's event often repeats the prediction, and the other way round.
_NOT_TRUE = r"(?!(.*_)?(predict[^_]*|pred|model|suggested|has|old|previous)_)"
_NOT_PREDICTED = r"(?!(.*_)?(true|actual|truth|expected|has)_)"

CLASS_FIELDS = {
    "predictions": (
        r"(.*_)?(predictions?|predicted(_label|_class|_value)?|pred(_label|_class)?|y_hat)",
        _NOT_PREDICTED + r"(.*_)?(class(_name)?|label|decision|verdict|predicted_.*)"
        r"|(.*_)?predictions?_(result|output|value)",
        r"(.*_)?(output|result|category|is_[^_]+|predictions?_.*)",
    ),
    "labels": (
        _NOT_TRUE + r"(.*_)?(labels?|actual(_class|_value)?|truth|y_true|true_class)",
        _NOT_TRUE + r"(.*_)?(outcome|target|class(_name)?|verdict)",
        _NOT_TRUE + r"(.*_)?(is_(?!deleted|test)[^_]+|result|decision|category|y)",
    ),
}
SCORE = (
    r"(.*_)?(scores?|probability|proba|prob)",
    r"(.*_)?(probabilities|probas|probs|confidence|risk|p)|(.*_)?(score|proba?|p)_.*",
)
MODEL = (r"(.*_)?model_name", r"((meta|metadata|header)_)?model", r"(.*_)?model_id")
VERSION = (r"(.*_)?model_(version|revision)", r"((meta|metadata)_)?version")
DELETED = (r"deleted|is_deleted",)
SEGMENT = (
    r"(.*_)?(segment|region|country|market|channel|platform|tier|language|locale|tenant)(_code)?",
    r"(.*_)?(device|payment|customer|product|merchant)_(type|method|category)|(.*_)?device",
)
KIND = (r"(.*_)?(type|kind|event|event_name|stream)",)

PREDICTION_EVENT = re.compile("predict|scor|infer|classif|decision")
LABEL_EVENT = re.compile("label|truth|actual|outcome|review|feedback|disput|chargeback|settle")

_POSITIVE = re.compile(
    "1|true|yes|y|pos(itive)?|fraud(ulent)?|spam|churn(ed)?|chargeback|default(ed)?|anomal(y|ous)"
    "|toxic|malicious|abus(e|ive)|click(ed)?|converted|defect(ive)?|malignant|label_1"
)
_NEGATIVE = re.compile(
    "0|-1|false|no|n|neg(ative)?|legit(imate)?|ham|normal|benign|ok|clean|genuine|settled|none"
    "|label_0|(not|non|no)_.*"
)


def rank(field: Field, patterns: Sequence[str]) -> int:
    """How far down the list its name is. Past the end, if it is not there."""
    matches = (n for n, pattern in enumerate(patterns) if re.fullmatch(pattern, field.name))
    return next(matches, len(patterns))


def named(fields: Iterable[Field], patterns: Sequence[str]) -> list[Field]:
    """Those with such a name: the surest first, and of equals the payload's and the shortest."""
    found = [field for field in fields if rank(field, patterns) < len(patterns)]
    return sorted(found, key=lambda f: (rank(f, patterns), f.path[0] == "$", len(f.name)))


def score_of(class_name: str) -> tuple[str, ...]:
    """What a field with that class's score is called. A feature such as x_1 must not pass."""
    name = re.escape("_".join(words_of(class_name)))
    score = "(scores?|prob[a-z]*|p|confidences?|logits?|pred[a-z]*|outputs?|results?)"
    return rf"(.*_)?({score}_(class_)?{name}|{name}_{score})", name


def leaning(name: str) -> int:
    """1 for the name of a positive class, -1 for a negative one, and else 0."""
    folded = name.strip() if name.strip() == "-1" else "_".join(words_of(name))
    return bool(_POSITIVE.fullmatch(folded)) - bool(_NEGATIVE.fullmatch(folded))
