"""Lists the fields that a sample has, by the paths that a config would give them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from kafka.record.util import decode_varint

from monitor.config.envelopes import Envelope
from monitor.config.paths import OR
from monitor.connect.sample import Sample
from monitor.decode.mapping import Mapping
from monitor.decode.payloads import Payloads
from monitor.decode.selection import meets
from monitor.decode.syntax import CONTAINER
from monitor.sources.files.cells import as_text

_MESSAGES, _MOST_FIELDS, _MOST_ROWS, _DEEPEST = 2000, 2000, 8, 8
_FEWEST_GRADES = 10
_PLAIN_KEY = re.compile(r"(?![$=.\s])[^\[\]|\x00-\x1f\x7f-\x9f]{1,100}(?<![.\s])")
_CLASS_KEY = re.compile(r"(?i)label|(class|category)(_?name)?|name")
_SCORE_KEY = re.compile(r"(?i)score|confidence|prob(a|ability)?")
_LISTED_SCORE = re.compile(r"(?P<list>.*)\[\w+=(?P<name>.*)\]\.(?P<key>\w+)")
_BATCHES = frozenset(["predictions", "labels"])

Value = str | tuple[str, ...]  # A tuple is an array.
Message = dict[str, list[Value]]  # By path, a value for each row.


def words_of(name: str) -> list[str]:
    name = re.sub(r"^\$header\.|\[[^\]]*\]", "", name)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def as_number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


@dataclass
class Field:
    path: str
    messages: int = 0
    values: Counter[str] = field(default_factory=Counter)
    lengths: Counter[int] = field(default_factory=Counter)  # Where it is an array of values.

    @cached_property
    def name(self) -> str:
        """Its whole path, in snake case."""
        return "_".join(words_of(self.path))

    @cached_property
    def leaf(self) -> str:
        return "_".join(words_of(self.path.rpartition(".")[2]))

    @cached_property
    def variety(self) -> float:
        """1 if no value repeats."""
        return len(self.values) / max(1, self.values.total())

    @cached_property
    def is_fraction(self) -> bool:
        numbers = list(map(as_number, self.values))
        known = [number for number in numbers if number is not None and number == number]
        return 2 * len(known) > len(numbers) and not all(n.is_integer() for n in known)

    @cached_property
    def is_graded(self) -> bool:
        """It may be a score, even if in whole points."""
        is_whole = all(map(str.isdecimal, self.values))
        return self.is_fraction or (is_whole and len(self.values) > _FEWEST_GRADES)


class Profile:
    """Only fields that are common count: a rare key may be a value, such as an id, in disguise."""

    def __init__(self, messages: Iterable[Message], least_share: float = 0.5) -> None:
        self.messages = list(messages)
        fields: dict[str, Field] = {}
        for message in self.messages:
            for path, values in message.items():
                found = fields.setdefault(path, Field(path))
                found.messages += 1
                found.values.update(value for value in values if isinstance(value, str))
                found.lengths.update(len(value) for value in values if isinstance(value, tuple))
        least = max(min(2, len(self.messages)), least_share * len(self.messages))
        self.fields = [each for each in fields.values() if each.messages >= least]

    def has(self, path: str) -> bool:
        """Whether any message has a value there, or under it. A table ignores case."""
        return any(
            re.match(rf"(?i){path}($|[.\[])", name) for each in self.messages for name in each
        )

    def listed_scores(self) -> tuple[str, dict[str, str]]:
        """The path of a list that always has every class's score, and that of each score."""
        messages = {each.path: each.messages for each in self.fields}
        found = list(filter(None, map(_LISTED_SCORE.fullmatch, messages)))
        found = [match for match in found if match["list"] == found[0]["list"]]
        if found and all(
            messages[m[0]] == messages.get(f"{m['list']}[0].{m['key']}") for m in found
        ):
            return found[0]["list"], {match["name"]: match[0] for match in found}
        return "", {}


def read_messages(sample: Sample, envelope: Envelope) -> Iterator[Message]:
    """Some that are spread over the sample."""
    step = max(1, sample.records // _MESSAGES)
    for number, batch in enumerate(sample.batches):
        # At random, as a step could fall in with a pattern, such as two streams that take turns.
        picks = np.random.default_rng(number).permutation(len(batch.rows))[::step]
        if isinstance(content := batch.content, Payloads):
            records = content.records[picks]
            yield from _unwrap(Payloads(content.data, records[records["start"] >= 0]), envelope)
            continue
        names = list(filter(_PLAIN_KEY.fullmatch, content))
        for row in zip(*(_cells(content[name].take(picks)) for name in names), strict=True):
            yield {name: [cell] for name, cell in zip(names, row, strict=True) if cell}


def _cells(column: pa.Array) -> list[Value]:
    try:
        texts = [
            str(raw or b"", errors="replace") for raw in as_text(column).cast("binary").tolist()
        ]
    except (ValueError, NotImplementedError):
        return [""] * len(column)
    return [tuple(text.split(",")) if text.startswith("[") else text.strip() for text in texts]


def _unwrap(payloads: Payloads, envelope: Envelope) -> Iterator[Message]:
    inside = OR.join(prefix.rstrip(".") for prefix in envelope.prefixes[""] if prefix) or "=none"
    fields = Mapping([inside, *envelope.where], envelope).read(payloads).fields
    is_kept = meets(fields, envelope.where) if envelope.where else np.ones(len(fields), bool)
    for record, body in zip(payloads.records[is_kept], fields.spans(inside)[is_kept], strict=True):
        span = body if body["kind"] == CONTAINER else record
        message: Message = defaultdict(list)
        _walk(_parse(fields.data[span["start"] : span["stop"]].tobytes()), "", message)
        if key := payloads.data[record["key_start"] : record["key_stop"]].tobytes():
            _walk(_parse(key) if key.startswith(b"{") else str(key, "latin-1"), "$key", message)
        headers = payloads.data[record["headers_start"] : record["headers_stop"]].tobytes()
        for name, value in _headers(headers):
            if _PLAIN_KEY.fullmatch(name) and not name.startswith("__"):
                message[f"$header.{name}"] = [value]
        yield message


def _parse(text: bytes) -> object:
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None


def _headers(encoded: bytes) -> Iterator[tuple[str, str]]:
    texts = []
    try:
        _, at = decode_varint(encoded, 0)
        while at < len(encoded):
            length, start = decode_varint(encoded, at)
            at = start + max(length, 0)
            texts.append(str(encoded[start:at], errors="replace"))
    except (IndexError, ValueError):
        pass  # There are none, or no more that can be read.
    return zip(texts[::2], texts[1::2], strict=False)


def _is_batch(path: str, rows: list[object], siblings: Iterable[str]) -> bool:
    """Rows have ids, in them or beside them. Other arrays are rankings, scores and the like."""
    if not isinstance(rows[0], dict):
        return any(words_of(name)[-1:] == ["ids"] for name in siblings)
    names = [words_of(name) for name in rows[0]]
    has_ids = any(n[-1:] == ["id"] and not {"class", "label"} & set(n) for n in names)
    return has_ids or not path or path.rpartition(".")[2] in _BATCHES


def _listed_scores(entries: list[object], path: str) -> Iterator[tuple[str, list[Value]]]:
    """Of a list like [{"label": "cat", "score": 0.9}, ...]: the path to each class's score."""
    for entry in entries:
        if not isinstance(entry, dict):
            return
        name = next(filter(_CLASS_KEY.fullmatch, entry), None)
        score = next(filter(_SCORE_KEY.fullmatch, entry), None)
        if name and score and _PLAIN_KEY.fullmatch(str(entry[name])):
            yield f"{path}[{name}={entry[name]}].{score}", [str(entry[score])]


def _walk(value: object, path: str, message: Message, siblings: Iterable[str] = ()) -> None:
    if len(message) > _MOST_FIELDS or path.count(".") + path.count("[") > _DEEPEST:
        return
    if isinstance(value, dict):
        for key in filter(_PLAIN_KEY.fullmatch, value):
            _walk(value[key], f"{path}.{key}" if path else key, message, value)
    elif isinstance(value, list) and value:
        if "[*]" not in path and _is_batch(path, value, siblings):
            for row in value[:_MOST_ROWS]:
                _walk(row, f"{path}[*]", message)
        elif len(value) == 1 or isinstance(value[0], dict | list):
            _walk(value[0], f"{path}[0]", message)
            message.update(_listed_scores(value, path) if len(value) > 1 else ())
        elif path:
            message[path].append(tuple(map(str, value)))
    elif path and isinstance(value, str | bool):
        if isinstance(value, str) and value.startswith('{"'):
            _walk(_parse(value.encode(errors="replace")), path, message)
        elif value != "":
            message[path].append(str(value).lower() if isinstance(value, bool) else value)
