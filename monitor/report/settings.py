"""Makes the task's config out of a config file, the flags and the files' own columns."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.config.load import Keys, apply_environment, read_yaml, validate
from monitor.config.section import Section
from monitor.config.task import MAX_SEGMENT_VALUES, TaskConfig
from monitor.errors import UserError
from monitor.files.base import DataFile
from monitor.report.request import Request

NOWHERE = "(none)"  # The path of a field that is not to be read.
_UNNAMED = "report"

COLUMN_FLAGS: dict[str, tuple[str, ...]] = {
    "--id": ("predictions", "fields", "id"),
    "--time": ("predictions", "fields", "time"),
    "--model": ("predictions", "fields", "model"),
    "--version": ("predictions", "fields", "version"),
    "--prediction": ("predictions", "fields", "prediction"),
    "--score": ("predictions", "fields", "score"),
    "--label": ("labels", "fields", "label"),
    "--label-id": ("labels", "fields", "id"),
    "--label-time": ("labels", "fields", "time"),
    "--segment": ("segments",),
}
CLASS_FLAGS = {"--positive": ("positive",), "--threshold": ("threshold",)}
_FLAGS = COLUMN_FLAGS | CLASS_FLAGS | {"--classes": ("classes",), "--horizon": ("horizon",)}


class _Tasks(Section):
    """The rest of a config is left unread, as its secrets may be missing where reports run."""

    tasks: dict[str, TaskConfig]


class Settings:
    """One task's settings, not yet validated."""

    def __init__(self, request: Request, environ: Mapping[str, str]) -> None:
        self._request = request
        self._origins: dict[Keys, str] = {}
        self.name, self._values = _UNNAMED, {"limits": {"segment_values": MAX_SEGMENT_VALUES}}
        if request.config:
            whole = read_yaml(request.config)
            self._origins = apply_environment(whole, environ)
            self.name = _choose_task(whole.get("tasks"), request.config, request.task)
            self._values = whole["tasks"][self.name] or {}
            self.config()
        elif request.task:
            raise UserError("--task: names a task of a config; add --config")
        for flag, value in request.overrides.items():
            self.set(_FLAGS[flag], value)
            self._origins["tasks", self.name, *_FLAGS[flag]] = flag

    def get(self, keys: Sequence[str]) -> Any:
        value: Any = self._values
        for key in keys:
            value = (value or {}).get(key)
        return value

    def set(self, keys: Sequence[str], value: object) -> None:
        section: Any = self._values
        for key in keys[:-1]:
            section[key] = dict(section.get(key) or {})  # A YAML anchor may share it.
            section = section[key]
        section[keys[-1]] = value

    def config(self, without: Sequence[str] = ()) -> TaskConfig:
        values = {key: value for key, value in self._values.items() if key not in without}
        origin = self._request.config or self._request.file
        try:
            whole = {"tasks": {self.name: copy.deepcopy(values)}}
            return validate(_Tasks, whole, origin, self._origins).tasks[self.name]
        except UserError as error:
            if self._request.config:
                raise
            raise UserError(str(error).replace(f"tasks.{self.name}.", "")) from None

    def share_ids(self) -> None:
        """Labels have their ids where predictions do, unless told otherwise."""
        own, shared = COLUMN_FLAGS["--label-id"], self.get(COLUMN_FLAGS["--id"])
        is_wrapped = self.get(("labels", "envelope")) or self.get(("predictions", "envelope"))
        is_flagged = "--id" in self._request.overrides and not (self.get(own) or is_wrapped)
        if shared and (is_flagged or not self._request.labels):
            self.set(own, shared)

    def fit_to(self, labels: DataFile) -> None:
        """Settles which columns the labels' times and deletions are in."""
        time, label_time = COLUMN_FLAGS["--time"], COLUMN_FLAGS["--label-time"]
        is_joined, deleted = not self._request.labels, ("labels", "fields", "deleted")
        flagged = self._request.overrides.get("--time")
        if not self.get(label_time):
            choices = ["label_time", *([flagged] if isinstance(flagged, str) else [])]
            if found := next(filter(labels.find, choices), None):
                self.set(label_time, found)
        if is_joined and self.get(label_time) in (None, self.get(time) or "time"):
            self.set(label_time, NOWHERE)
        if self._request.no_times:
            self.set(time, NOWHERE)
            self.set(label_time, NOWHERE)
        if is_joined and not self.get(deleted):
            self.set(deleted, NOWHERE)  # Among a model's features, it would mean something else.


def _choose_task(tasks: object, path: Path, name: str | None) -> str:
    if not (isinstance(tasks, dict) and tasks):
        raise UserError(f"{path}: tasks: must hold at least one task, under its name")
    if name is None and len(tasks) == 1:
        return str(next(iter(tasks)))
    if name not in tasks:
        raise UserError(f"{path}: has the tasks {', '.join(map(str, tasks))}; name one with --task")
    return str(name)
