"""Makes the task's settings out of a config file, the flags and the files' own columns."""

from collections.abc import Mapping
from pathlib import Path

from monitor.config.load import apply_environment, read_yaml, validate
from monitor.config.paths import NOWHERE
from monitor.config.settings import Settings
from monitor.config.task import MAX_SEGMENT_VALUES, TaskConfig
from monitor.errors import UserError
from monitor.report.request import Request
from monitor.sources.files.base import DataFile

_ID, _LABEL_ID = "predictions.fields.id", "labels.fields.id"
_TIME, _LABEL_TIME = "predictions.fields.time", "labels.fields.time"
_DELETED = "labels.fields.deleted"


def read_settings(request: Request, environ: Mapping[str, str]) -> tuple[str | None, Settings]:
    """With the task's name. The rest of a config is left unread, as its secrets may be missing."""
    name = None
    if path := request.config:
        whole = read_yaml(path)
        origins = apply_environment(whole, environ)
        name = _choose_task(whole.get("tasks"), path, request.task)
        values, at = whole["tasks"][name] or {}, ("tasks", name)
        validate(TaskConfig, values, path, origins, at)
        settings = Settings(values, path, at)
        settings.origins |= origins
    elif request.task:
        raise UserError("--task: names a task of a config; add --config")
    else:
        settings = Settings({"limits": {"segment_values": MAX_SEGMENT_VALUES}}, request.file)
    settings.apply_flags(request.given)
    _share_ids(settings, request)
    return name, settings


def fit_to_labels(settings: Settings, request: Request, labels: DataFile) -> None:
    """Settles which columns the labels' times and deletions are in."""
    choices = filter(None, ["label_time", request.given.get(_TIME)])
    if not settings.get(_LABEL_TIME) and (found := next(filter(labels.find, choices), None)):
        settings.set(_LABEL_TIME, found)
    is_joined = not request.labels
    if is_joined and settings.get(_LABEL_TIME) in (None, settings.get(_TIME) or "time"):
        settings.set(_LABEL_TIME, NOWHERE)
    if request.no_times:
        settings.set(_TIME, NOWHERE)
        settings.set(_LABEL_TIME, NOWHERE)
    if is_joined and not settings.get(_DELETED):
        settings.set(_DELETED, NOWHERE)  # Among a model's features, it would mean something else.


def _share_ids(settings: Settings, request: Request) -> None:
    """Labels have their ids where predictions do, unless told otherwise."""
    is_told = any(map(settings.get, (_LABEL_ID, "labels.envelope", "predictions.envelope")))
    if settings.get(_ID) and (not request.labels or (_ID in request.given and not is_told)):
        settings.set(_LABEL_ID, settings.get(_ID))


def _choose_task(tasks: object, path: Path, name: str | None) -> str:
    if not (isinstance(tasks, dict) and tasks):
        raise UserError(f"{path}: tasks: must hold at least one task, under its name")
    if name is None and len(tasks) == 1:
        return str(next(iter(tasks)))
    if name not in tasks:
        raise UserError(f"{path}: has the tasks {', '.join(map(str, tasks))}; name one with --task")
    return str(name)
