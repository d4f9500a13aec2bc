"""Settles the classes, their other spellings, and which of two is positive."""

from collections import Counter
from collections.abc import Mapping

from monitor.config.values import class_key
from monitor.connect import names
from monitor.connect.draft import Draft
from monitor.report.classes import infer_classes, list_some

_FEW = 10


def settle_classes(draft: Draft, predicted: Counter[str], actual: Counter[str], width: int) -> None:
    """`width` is that of an array of class scores, or 0. Raises ValueError where it is unclear."""
    if width and not predicted and set(actual) <= set(map(str, range(width))):
        predicted = Counter(map(str, range(width)))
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


def _reconcile(
    draft: Draft, predicted: Counter[str], actual: Counter[str]
) -> tuple[Counter[str], Counter[str]]:
    """Gives aliases to one side, where the two have no spelling in common."""
    keys = [set(map(class_key, side)) for side in (predicted, actual)]
    if not (keys[0] and keys[0].isdisjoint(keys[1])) or len(keys[0] | keys[1]) <= 2:
        return predicted, actual
    ours, theirs = _by_class(predicted), _by_class(actual)
    if len(ours) == 2 and len(theirs) <= _FEW:
        positive, negative = _positive_first(ours)
        first = _positive_first(theirs)[0]
        is_positive = {n: names.leaning(n) + (n == first) > 0 for n in theirs}
        aliases = {name: positive if is_so else negative for name, is_so in is_positive.items()}
        doubt = "the labels spell the classes differently; if these are swapped, so is recall"
        draft.guess("labels.aliases", aliases, doubt)
        return predicted, _renamed(theirs, aliases)
    if set(ours) <= set(map(str, range(len(theirs)))):
        aliases = {str(number): name for number, name in enumerate(sorted(theirs))}
        doubt = "the model numbers its classes, which are taken to be in alphabetical order"
        draft.guess("predictions.aliases", aliases, doubt)
        return _renamed(ours, aliases), actual
    return predicted, actual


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
    spellings = {class_key(text): text.strip() for text, _ in reversed(counts.most_common())}
    return _renamed(counts, {text: spellings[class_key(text)] for text in counts})


def _renamed(counts: Counter[str], aliases: Mapping[str, str]) -> Counter[str]:
    renamed: Counter[str] = Counter()
    for text, count in counts.items():
        renamed[aliases[text]] += count
    return renamed


def _positive_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-names.leaning(name), counts[name]))
