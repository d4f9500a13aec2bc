"""A task's settings in the making, with what is known of each and what is only a guess."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.config.daemon import Config
from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.config.text import as_yaml, list_some, printable


class Draft(Settings):
    def __init__(self, task: str, given: Mapping[str, Any], ask: Callable[[str], str] | None):
        """`given` has the user's answers, by place. With no `ask`, doubts are marked as guesses."""
        _check_flags(task, given)
        super().__init__({"predictions": {}, "labels": {}}, Path("init"))
        self.task, self.given, self._ask = task, given, ask
        self.comments: dict[str, str] = {}
        self.guesses: dict[str, str] = {}

    def set(self, place: str, value: object, comment: str | None = None) -> None:
        super().set(place, value)
        if comment:
            self.comments[place] = comment

    def guess(self, place: str, value: object, doubt: str) -> None:
        """For what takes more than a word to settle."""
        self.set(place, value)
        if not self._agrees(f"{place}: {as_yaml(value)}\n  {doubt}\n  Is that right? [y/N] "):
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
            return str(self.given[place])
        while doubt and self._ask:
            others = f" ({list_some(options)})" if len(options) > 1 else ""
            answer = self._answer(f"{question}{others} [{options[0]}] ")
            if answer is None:
                break
            if not answer or (is_valid(answer) if is_valid else answer in options):
                return answer or options[0]
        if doubt:
            self.guesses[place] = doubt
        return options[0]

    def _agrees(self, question: str) -> bool:
        return (self._answer(question) or "").lower() in ("y", "yes")

    def _answer(self, question: str) -> str | None:
        try:
            lines = "\n".join(map(printable, question.split("\n")))
            return self._ask(lines).strip() if self._ask else None
        except EOFError:
            self._ask = None
            return None


def _check_flags(task: str, given: Mapping[str, Any]) -> None:
    """Before any time goes into sampling. `positive` must wait for the classes."""
    validate(Config, {"tasks": {task: {}}}, Path("--task"), {})
    for place, value in given.items():
        for part in value if isinstance(value, list) else [value]:
            trial = Settings({}, Path("init"))
            trial.apply_flags({place: part})
            trial.config(without=["positive"])
