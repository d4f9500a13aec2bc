"""One task's settings while `init` or `report` is still working them out."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from monitor.config.flags import FLAG_FOR
from monitor.config.load import Keys, validate
from monitor.config.task import TaskConfig


class Settings:
    """A `place` is a dotted key of the task, such as labels.fields.id."""

    def __init__(self, values: dict[str, Any], path: Path, at: Keys = ()) -> None:
        """Mistakes are put down to `path`, in which the task stands `at` some keys."""
        self.values, self._path, self._at = values, path, at
        self.origins: dict[Keys, str] = {}

    def get(self, place: str) -> Any:
        value: Any = self.values
        for key in place.split("."):
            value = (value or {}).get(key)
        return value

    def set(self, place: str, value: object) -> None:
        *parents, key = place.split(".")
        section = self.values
        for parent in parents:
            section[parent] = dict(section.get(parent) or {})  # A YAML anchor may share it.
            section = section[parent]
        section[key] = value

    def apply_flags(self, given: Mapping[str, object]) -> None:
        for place, value in given.items():
            self.set(place, value)
            self.origins[*self._at, *place.split(".")] = FLAG_FOR[place]

    def config(self, without: Collection[str] = ()) -> TaskConfig:
        """As they stand, less some top-level keys. Raises UserError."""
        values = {key: value for key, value in self.values.items() if key not in without}
        return validate(TaskConfig, values, self._path, self.origins, self._at)
