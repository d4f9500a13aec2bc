"""Events that make a given matrix."""

import random


def binary_matrix(tp, fn, fp, tn):
    cells = {("1", "1"): tp, ("1", "0"): fn, ("0", "1"): fp, ("0", "0"): tn}
    return {cell: count for cell, count in cells.items() if count}


MATRIX = binary_matrix(tp=45, fn=5, fp=20, tn=30)


def times(count):
    return {cell: count * pairs for cell, pairs in MATRIX.items()}


def events_for(matrix, prefix="e", seed=0, **fields):
    """Predictions and labels, each shuffled on its own. `matrix` is by actual, then predicted."""
    cells = [cell for cell, count in matrix.items() for _ in range(count)]
    predictions = [
        {"id": f"{prefix}{n}", "prediction": p, **fields} for n, (_, p) in enumerate(cells)
    ]
    labels = [{"id": f"{prefix}{n}", "label": actual} for n, (actual, _) in enumerate(cells)]
    shuffle = random.Random(seed).shuffle
    shuffle(predictions)
    shuffle(labels)
    return predictions, labels
