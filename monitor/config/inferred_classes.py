"""Works out the classes where no config declares them."""

import re
from collections import Counter
from decimal import Decimal

from monitor.config.task import MAX_CLASSES
from monitor.config.text import list_some
from monitor.config.values import MISSING_WORDS, class_key

Key = str | Decimal
_BINARY = {Decimal(0), Decimal(1)}
_NOT_YET = re.compile(r"pending|unknown|unlabell?ed|unreviewed|(in|under)[ _]review|tbd|\?|-")
_FEWEST_TO_COMPARE = 20  # In fewer rows, one of three classes is often missing by chance.


class UnclearClassesError(Exception):
    def __init__(self, problem: str, remedy: str) -> None:
        """The remedy names the flags of `report`."""
        super().__init__(f"{problem}; {remedy}")
        self.problem = problem


def _by_key(counts: Counter[str]) -> Counter[Key]:
    keys: Counter[Key] = Counter()
    for text, count in counts.items():
        # "none" is often a class. Among numbers it is left out with the other words.
        if (key := class_key(text)) == "none" or (key != "" and key not in MISSING_WORDS):
            keys[key] += count
    return keys


def without_placeholders(actual: Counter[str], predicted: Counter[str]) -> Counter[str]:
    """Leaves out the labels that say "not known yet", unless the model predicts them too."""
    known = set(map(class_key, predicted))
    return Counter(
        {
            text: count
            for text, count in actual.items()
            if (key := class_key(text)) in known or not _NOT_YET.fullmatch(str(key))
        }
    )


def are_spelled_apart(predicted: Counter[str], actual: Counter[str]) -> bool:
    """Whether the sides share no class, or have two each and share one, as -1, 1 and 0, 1 do."""
    ours, theirs = _by_key(predicted), _by_key(actual)
    if not (ours and theirs) or len(ours + theirs) <= 2:
        return False
    is_enough = min(ours.total(), theirs.total()) >= _FEWEST_TO_COMPARE
    return ours.keys().isdisjoint(theirs) or (len(ours) == len(theirs) == 2 and is_enough)


def spellings_of(counts: Counter[str]) -> dict[Key, str]:
    """The commonest of each class."""
    return {class_key(text): text.strip() for text, _ in reversed(counts.most_common())}


def _is_fraction(key: Key) -> bool:
    return isinstance(key, Decimal) and key != key.to_integral_value()


def _without_strays(predicted: Counter[Key], actual: Counter[Key]) -> set[Key]:
    """Leaves out what stands among numbered classes for "unknown", such as ?, -1 or 999."""
    counts = predicted + actual
    # On one row alone, it may be a row of totals or of units.
    both = {key for key in predicted.keys() & actual.keys() if counts[key] > 2}
    keys = {key for key in counts if not _is_fraction(key)}
    numbers = {key for key in keys if isinstance(key, Decimal)}
    if 2 * sum(counts[key] for key in numbers) <= counts.total():
        return keys
    if both <= _BINARY <= numbers:
        run = next(n for n in range(len(numbers) + 1) if n not in numbers)
        return set(map(Decimal, range(run)))
    return numbers | both & keys - {"none"}


def infer_classes(predicted: Counter[str], actual: Counter[str], positive: str | None) -> list[str]:
    """From how often each text is predicted and labelled. Raises UnclearClassesError."""
    actual = without_placeholders(actual, predicted)
    of_predictions, of_labels = _by_key(predicted), _by_key(actual)
    if 2 * sum(n for key, n in of_predictions.items() if _is_fraction(key)) > predicted.total():
        raise UnclearClassesError(
            "the predictions are scores, not classes",
            "name their column with --score, and give a --threshold",
        )
    if 2 * sum(n for key, n in of_labels.items() if _is_fraction(key)) > actual.total():
        raise UnclearClassesError(
            "the labels are fractions, not classes", "name their column with --label"
        )
    keys = _without_strays(of_predictions, of_labels)
    if are_spelled_apart(predicted, actual):
        raise UnclearClassesError(
            f"the predictions ({list_some(predicted)}) and the labels ({list_some(actual)}) "
            "spell the classes differently",
            "give aliases in a config, or list them with --classes",
        )
    spellings = spellings_of(predicted + actual)
    if positive is not None and len(keys) < 2:
        keys.add(class_key(positive))
        spellings.setdefault(class_key(positive), positive)
    if keys <= _BINARY:
        return ["0", "1"]
    numbers = sorted(key for key in keys if isinstance(key, Decimal))
    words = sorted(key for key in keys if isinstance(key, str))
    classes = [str(int(number)) for number in numbers] + [spellings[word] for word in words]
    if len(classes) < 2:
        raise UnclearClassesError(f"the only class is {classes[0]}", "list them all with --classes")
    if len(classes) > MAX_CLASSES:
        raise UnclearClassesError(
            f"there are over {MAX_CLASSES} classes ({list_some(classes)})",
            "name the right columns with --prediction and --label",
        )
    if positive is not None and len(classes) > 2:
        raise UnclearClassesError(
            f"--positive is for two classes, and these are {list_some(classes)}",
            "drop it to score each, or name the two with --classes",
        )
    return classes
