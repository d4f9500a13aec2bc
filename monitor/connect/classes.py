"""Settles the classes, their other spellings, and which of two is positive."""

from collections import Counter
from collections.abc import Mapping

from monitor.config.inferred_classes import (
    Key,
    are_spelled_apart,
    infer_classes,
    spellings_of,
    without_placeholders,
)
from monitor.config.text import list_some
from monitor.config.values import class_key
from monitor.connect import names
from monitor.connect.draft import Draft

_FEW = 10


def settle_classes(
    draft: Draft, predicted: Counter[str], actual: Counter[str], width: int, score_fields: int
) -> None:
    """Class scores come in an array of that `width`, or in so many fields; either may be 0.

    Raises UnclearClassesError.
    """
    if width and not predicted and set(actual) <= set(map(str, range(width))):
        predicted = Counter(map(str, range(width)))
    answers = max(width, score_fields, len(_by_class(predicted)))
    if answers == len(_by_class(actual)) > 2:  # The model has a class for each, even "unknown".
        predicted = predicted or actual
    else:
        actual = _filter_placeholders(draft, predicted, actual)
    predicted, actual = _reconcile(draft, predicted, actual)
    classes = infer_classes(predicted, actual, draft.given.get("positive"))
    seen = list_some(f"{text} {count:,}" for text, count in actual.most_common())
    draft.set("classes", classes, f"Labels seen: {seen}.")
    sides = [set(map(class_key, side)) for side in (predicted, actual) if side]
    lone = [name for name in classes if not all(class_key(name) in side for side in sides)]
    if width and width != len(classes):
        doubt = f"there are {width} scores; list as many classes, in the scores' order"
        draft.guess("classes", classes, doubt)
    elif width and classes != list(map(str, range(width))):
        draft.guess("classes", classes, "they must be in the order of the model's scores")
    elif lone and classes != ["0", "1"]:
        doubt = f"{list_some(lone)}: seen on one side only; map any other spelling in aliases"
        draft.guess("classes", classes, doubt)
    if len(classes) == 2:
        _settle_positive(draft, classes, predicted + actual)


def _filter_placeholders(
    draft: Draft, predicted: Counter[str], actual: Counter[str]
) -> Counter[str]:
    """Returns the other labels."""
    kept, path = without_placeholders(actual, predicted), draft.get("labels.fields.label")
    if path and (words := sorted(actual - kept)):
        unless = dict(draft.get("labels.unless") or {})
        unless[path] = [*unless.get(path, ()), *words]
        draft.guess("labels.unless", unless, f"{list_some(words)}: taken to mean no label yet")
    return kept


def _reconcile(
    draft: Draft, predicted: Counter[str], actual: Counter[str]
) -> tuple[Counter[str], Counter[str]]:
    """Gives aliases to one side, where the two spell the classes differently."""
    if not are_spelled_apart(predicted, actual):
        return predicted, actual
    ours, theirs = _by_class(predicted), _by_class(actual)
    doubt = "the labels spell the classes differently; if these are swapped, so is recall"
    shared = set(map(class_key, ours)) & set(map(class_key, theirs))
    if shared and len(ours) == len(theirs) == 2:
        aliases = _pair_off(ours, theirs, shared)
        respelled = {a: name for a, name in aliases.items() if class_key(a) != class_key(name)}
        draft.guess("labels.aliases", respelled, doubt)
        return predicted, _renamed(theirs, aliases)
    if len(ours) == 2 and len(theirs) <= _FEW:
        positive, negative = _positive_first(ours)
        first = _positive_first(theirs)[0]
        is_positive = {n: names.leaning(n) + (n == first) > 0 for n in theirs}
        aliases = {name: positive if is_so else negative for name, is_so in is_positive.items()}
        draft.guess("labels.aliases", aliases, doubt)
        return predicted, _renamed(theirs, aliases)
    if set(ours) <= set(map(str, range(len(theirs)))):
        aliases = {str(number): name for number, name in enumerate(sorted(theirs))}
        doubt = "the model numbers its classes, which are taken to be in alphabetical order"
        draft.guess("predictions.aliases", aliases, doubt)
        return _renamed(ours, aliases), actual
    return predicted, actual


def _pair_off(ours: Counter[str], theirs: Counter[str], shared: set[Key]) -> dict[str, str]:
    """Numbers go by their order, as 1 and 2 against 0 and 1 must. A shared word stays itself."""
    has_words = any(isinstance(class_key(name), str) for name in ours + theirs)

    def place(name: str) -> Key | bool:
        return class_key(name) in shared if has_words else class_key(name)

    return dict(zip(sorted(theirs, key=place), sorted(ours, key=place), strict=True))


def _settle_positive(draft: Draft, classes: list[str], counts: Counter[str]) -> None:
    if classes == ["0", "1"] and "positive" not in draft.given:
        by_class = _by_class(counts)
        ones = sum(n for name, n in by_class.items() if class_key(name) == 1)
        is_odd = len(by_class) == 2 and ones > 0.75 * counts.total()
        doubt = "1 is positive by custom, but here it is the common class" if is_odd else None
        options = ["1", "0"]
    else:
        seen = {class_key(name): count for name, count in _by_class(counts).items()}
        options = _positive_first(Counter({n: seen.get(class_key(n), 0) for n in classes}))
        why = "its name" if any(map(names.leaning, classes)) else "its being the rarer"
        doubt = f"recall and precision are this class's; it was chosen for {why}"
    positive = draft.choose("positive", "Which class is positive?", options, doubt)
    draft.set("positive", positive, "The class whose recall is watched.")


def _by_class(counts: Counter[str]) -> Counter[str]:
    """Under the commonest spelling of each."""
    spellings = spellings_of(counts)
    return _renamed(counts, {text: spellings[class_key(text)] for text in counts})


def _renamed(counts: Counter[str], aliases: Mapping[str, str]) -> Counter[str]:
    renamed: Counter[str] = Counter()
    for text, count in counts.items():
        renamed[aliases[text]] += count
    return renamed


def _positive_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-names.leaning(name), counts[name]))
