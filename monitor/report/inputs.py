"""Opens the files, settles the config from what is in them, and loads them."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Mapping

from monitor.config.flags import FIELD_FLAGS, FLAGS
from monitor.config.inferred_classes import UnclearClassesError, infer_classes
from monitor.config.paths import NOWHERE
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.text import list_some
from monitor.config.values import class_key
from monitor.decode.mapping import Mapping as Paths
from monitor.errors import UserError
from monitor.report.loader import Loader
from monitor.report.progress import ShowProgress
from monitor.report.request import Request
from monitor.report.settings import fit_to_labels, read_settings
from monitor.report.spool import Spool
from monitor.report.timeline import Rows
from monitor.sources.files.base import DataFile, fold
from monitor.sources.files.decoder import FileDecoder
from monitor.sources.files.formats import open_file
from monitor.sources.files.json_file import JsonLinesFile

_SCORES = "predictions.fields.scores"
_SCORE_PREFIX = "score_"


class Inputs:
    def __init__(self, request: Request, environ: Mapping[str, str], show: ShowProgress) -> None:
        self._request, self._show = request, show
        self.task_name, settings = read_settings(request, environ)
        self._settings = settings
        self.notes: list[str] = []
        self._infers_classes = not (request.config or "classes" in request.given)
        places = [FLAGS[flag].place for flag in FIELD_FLAGS]
        expected = [n for p in places for n in _as_list(settings.get(p) or p.rpartition(".")[2])]
        self._file = open_file(request.file, expected)
        self._label_file = open_file(request.labels, expected) if request.labels else self._file
        for stream, file in zip(STREAMS, (self._file, self._label_file), strict=True):
            if not isinstance(file, JsonLinesFile):
                settings.set(f"{stream}.envelope", None)  # A table holds what is inside one.
        self._score_columns = {
            name[len(_SCORE_PREFIX) :]: name
            for name in self._file.names
            if name.lower().startswith(_SCORE_PREFIX) and not re.search(r"[\[|]", name)
        }
        if any(map(settings.get, (_SCORES, "predictions.fields.score", "predictions.envelope"))):
            self._score_columns = {}
        fit_to_labels(settings, request, self._label_file)
        self._check_columns()

    def load(self, stack: contextlib.ExitStack) -> tuple[TaskConfig, Loader, Rows]:
        """Classes are inferred from the first rows. If later ones have more, it starts again."""
        if not self._infers_classes:
            self._find_class_scores()
            return self._load(stack)
        try:
            self._infer_classes(batches=1)
        except UserError:
            self._infer_classes()
        config, loader, rows = self._load(stack)
        if any("unknown_class" in account.problems for account in loader.accounts.values()):
            self._infer_classes()
            if self._settings.config().classes != config.classes:
                rows.spool.close()
                return self._load(stack)
        return config, loader, rows

    def _load(self, stack: contextlib.ExitStack) -> tuple[TaskConfig, Loader, Rows]:
        config, spool = self._settings.config(), stack.enter_context(contextlib.closing(Spool()))
        loader = Loader(config, *self._decoders(config), spool)
        return config, loader, loader.load(self._show)

    def _decoders(self, config: TaskConfig) -> tuple[FileDecoder, FileDecoder]:
        request = self._request
        has_ids = FileDecoder(self._file, config, "predictions", True).has("id")
        needs_ids = bool(request.labels) or (has_ids and not request.no_ids)
        has_label_ids = (needs_ids and config.labels.fields.time != NOWHERE) or bool(request.labels)
        return (
            FileDecoder(self._file, config, "predictions", needs_ids, request.time_format),
            FileDecoder(self._label_file, config, "labels", has_label_ids, request.time_format),
        )

    def _provisional_config(self) -> TaskConfig:
        return self._settings.config(("positive", "threshold") if self._infers_classes else ())

    def _infer_classes(self, batches: int | None = None) -> None:
        settings, counts = self._settings, [Counter[str](), Counter[str]()]
        for decoder, count in zip(self._decoders(self._provisional_config()), counts, strict=True):
            if any(map(decoder.file.find, decoder.class_paths)):
                for batch in itertools.islice(decoder.file.batches(decoder.class_paths), batches):
                    self._show("Finding the classes", batch.done)
                    count.update(decoder.count_classes(batch))
        if not (counts[0] or settings.get("threshold")):
            counts[0].update(self._score_columns.keys())  # The highest score is the prediction.
        try:
            classes = infer_classes(counts[0], counts[1], settings.get("positive"))
        except UnclearClassesError as error:
            raise UserError(f"{self._file.path}: {error}") from None
        settings.set("classes", classes)
        self.notes = []
        if counts[0] and (unseen := _not_among(classes, counts[0])):
            self.notes.append(f"Never predicted: {list_some(unseen)}.")
        if unseen := _not_among(classes, counts[1]):
            self.notes.append(f"Never a label: {list_some(unseen)}.")
        if len(classes) == 2 and settings.config().positive_class is None:
            self.notes.append("Ratios are averages over both classes; --positive scores one.")
        self._find_class_scores()

    def _find_class_scores(self) -> None:
        columns = {class_key(fold(name)): column for name, column in self._score_columns.items()}
        config = self._settings.config()
        keys = {name: class_key(fold(name)) for name in config.classes}
        found = {name: columns[key] for name, key in keys.items() if key in columns}
        if found and not (config.positive_class and self._file.find("score")):
            self._settings.set(_SCORES, found)

    def _check_columns(self) -> None:
        request, (predictions, labels) = self._request, self._decoders(self._provisional_config())
        for flag in FIELD_FLAGS:
            file = self._label_file if flag.startswith("--label") else self._file
            if FLAGS[flag].place not in request.given:
                continue
            for name in Paths(_as_list(request.given[FLAGS[flag].place])).columns:
                if not (file.find(name) or self._may_be_wrapped(file)):
                    raise _lacks(file, name, f"give {flag} one of them")
        needs = [
            (labels, "label", "--label" if request.labels else "--label, or give --labels FILE")
        ]
        is_decided = predictions.has("score") and self._settings.get("threshold")
        if not (is_decided or predictions.has("scores") or self._score_columns):
            needs += [(predictions, "prediction", "--prediction, or give --score and --threshold")]
        if request.labels:
            needs += [(predictions, "id", "--id"), (labels, "id", "--label-id")]
        for decoder, role, remedy in needs:
            # The first lines of JSON may lack a field, as a joined file's labels come late.
            is_unsure = isinstance(decoder.file, JsonLinesFile) and role == "label"
            for name in decoder.decoder.paths_of(role)[:1]:
                if not (decoder.has(role) or is_unsure or self._may_be_wrapped(decoder.file)):
                    raise _lacks(decoder.file, name, f"name it with {remedy}")

    def _may_be_wrapped(self, file: DataFile) -> bool:
        return isinstance(file, JsonLinesFile) and self._request.config is not None


def _as_list(paths: str | list[str]) -> list[str]:
    return [paths] if isinstance(paths, str) else paths


def _not_among(classes: list[str], texts: Counter[str]) -> list[str]:
    keys = set(map(class_key, texts))
    return [name for name in classes if class_key(name) not in keys]


def _lacks(file: DataFile, name: str, remedy: str) -> UserError:
    columns = list_some(name[:40] for name in file.names if name)
    return UserError(f'{file.path}: has no column "{name}", but has {columns}; {remedy}')
