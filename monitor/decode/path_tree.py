"""The wanted fields, laid out so that a kernel can follow them key by key."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, u64

# The dotted paths form a tree. A step leads from one node to the next by an object key.
STEP = np.dtype([("node", "i8"), ("name_start", "i8"), ("name_length", "i8")])
UNWANTED, ROOT = 0, 1


class PathTree(NamedTuple):
    steps: Array
    first_steps: Array  # By node: where the steps that leave it begin.
    names: Array
    columns: Array  # By node: the column that takes its value, or -1.


def build_tree(paths: Sequence[str]) -> PathTree:
    """Distinct path `i` fills column `i`. A flat key such as "txn.id" also matches its path."""
    nodes: dict[tuple[int, str], int] = {}
    columns = [-1, -1]
    for column, path in enumerate(paths):
        node = ROOT
        for key in path.split("."):
            if (node, key) not in nodes:
                nodes[node, key] = len(columns)
                columns.append(-1)
            node = nodes[node, key]
        columns[node], nodes[ROOT, path] = column, node
    steps, parents, names = [], [], b""
    for (parent, key), node in sorted(nodes.items()):
        spellings = (json.dumps(key, ensure_ascii=escape)[1:-1] for escape in (False, True))
        for name in dict.fromkeys(spelling.encode() for spelling in spellings):
            steps.append((node, len(names), len(name)))
            parents.append(parent)
            names += name
    first_steps = np.searchsorted(parents, np.arange(len(columns) + 1))
    return PathTree(
        np.array(steps, STEP), first_steps, as_bytes(names), np.array(columns, np.int64)
    )


@inline
def follow(tree: PathTree, parent: int, data: Array, start: int, length: int) -> int:
    first, stop = tree.first_steps[u64(parent)], tree.first_steps[u64(parent + 1)]
    for number in range(first, stop):
        step = tree.steps[u64(number)]
        if step.name_length == length:
            index = 0
            while index < length and (
                byte_at(data, start + index) == byte_at(tree.names, step.name_start + index)
            ):
                index += 1
            if index == length:
                return i64(step.node)
    return UNWANTED
