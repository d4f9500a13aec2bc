"""A task's settings in the making, with what is known of each and what is only a guess."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.config.load import validate
from monitor.config.task import TaskConfig
from monitor.connect.text import flow, printable
from monitor.errors import UserError
from monitor.report.classes import list_some

Keys = tuple[str, ...]
Ask = Callable[[str], str]


def keys_of(place: str) -> Keys:
    return tuple(place.split("."))


class Draft:
    """A `place` is a key of the task, such as labels.fields.id."""

    def __init__(self, given: Mapping[str, str], ask: Ask | None) -> None:
        """`given` has the user's answers, by place. With no `ask`, doubts are marked as guesses."""
        self.given, self._ask = given, ask
        self.settings: dict[str, Any] = {"predictions": {}, "labels": {}}
        self.comments: dict[str, str] = {}
        self.guesses: dict[str, str] = {}

    def get(self, place: str) -> Any:
        value: Any = self.settings
        for key in keys_of(place):
            value = (value or {}).get(key)
        return value

    def set(self, place: str, value: object, comment: str | None = None) -> None:
        *parents, key = keys_of(place)
        section = self.settings
        for parent in parents:
            section = section.setdefault(parent, {})
        section[key] = value
        if comment:
            self.comments[place] = comment

    def guess(self, place: str, value: object, doubt: str) -> None:
        """For what takes more than a word to settle."""
        self.set(place, value)
        if not self._agrees(f"{place}: {flow(value)}\n  {doubt}\n  Is that right? [y/N] "):
            self.guesses[place] = doubt

    def choose(
        self,
        place: str,
        question: str,
        options: Sequence[str],
        doubt: str | None,
        is_valid: Callable[[str], bool] | None = None,
    ) -> str:
        """The first option, unless the user knows better. It is for the caller to set."""
        if place in self.given:
            return self.given[place]
        while doubt and self._ask:
            others = f" ({list_some(options)})" * (len(options) > 1)
            answer = self._answer(f"{question}{others} [{options[0]}] ")
            if answer is None:
                break
            if not answer or (is_valid or options.__contains__)(answer):
                return answer or options[0]
        if doubt:
            self.guesses[place] = doubt
        return options[0]

    def config(self, origin: str = "init") -> TaskConfig:
        """As it stands. The topics are left out, as a shared one may have no filters yet."""
        try:
            return validate(TaskConfig, self.settings, Path(origin), {})
        except UserError as error:
            raise UserError(printable(str(error))) from None

    def _agrees(self, question: str) -> bool:
        return (self._answer(question) or "").lower() in ("y", "yes")

    def _answer(self, question: str) -> str | None:
        try:
            lines = "\n".join(map(printable, question.split("\n")))
            return self._ask(lines).strip() if self._ask else None
        except EOFError:
            self._ask = None
            return None
