"""Says what a config means, defaults included."""

from collections.abc import Iterator

from monitor.config.alerts import AnyRule, DropRule, FloorRule
from monitor.config.daemon import Config
from monitor.config.streams import Source
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.values import format_duration


def summarise(config: Config) -> Iterator[str]:
    url = f"{config.web.scheme}://{config.web.listen}/metrics"
    yield f"Metrics at {url}; state in {config.state_dir.absolute()}"
    receivers = [name for name, settings in config.notify if settings]
    yield f"Alerts go to {', '.join(['the log', 'the metrics', *receivers])}"
    for name, task in config.tasks.items():
        yield ""
        yield f"task {name}"
        servers = ",".join(map(str, config.kafka.bootstrap_servers))
        for stream in STREAMS:
            topic = task.topics.get(stream)
            source = (
                f"topic {topic} at {servers}" if topic else f"POST /api/v1/tasks/{name}/{stream}"
            )
            yield f"  {stream:<12} {source}{_reading(task.source(stream))}"
        yield from (f"  {key:<12} {text}" for key, text in _describe(task))


def _reading(source: Source) -> str:
    notes = [f"in {source.envelope}'s envelope"] if source.envelope else []
    for word, conditions in (("where", source.where), ("unless", source.unless)):
        notes += [f"{word} {path} is {' or '.join(each)}" for path, each in conditions.items()]
    return "".join(f", {note}" for note in notes)


def _describe(task: TaskConfig) -> Iterator[tuple[str, str]]:
    positive = f"{task.positive_class} is positive" if task.positive_class else "each is scored"
    yield "classes", f"{', '.join(task.classes)} ({positive})"
    yield "horizon", format_duration(task.horizon_ms)
    yield "windows", ", ".join(window.name for window in task.windows)
    if task.segments:
        yield "segments", ", ".join(task.segments)
    if default := task.default_label:
        after = format_duration(default.after_ms)
        yield "silence", f"becomes {default.value} after {after}"
        for window in task.windows:
            if window.clock == "prediction" and window.delay_ms < default.after_ms:
                yield "note", f"window {window.name} needs delay: {after} to show every ratio"
    yield from (("alert", f"{rule.title}: {_meaning(rule)}") for rule in task.alerts)
    if not task.alerts:
        yield "alerts", "none"


def _meaning(rule: AnyRule) -> str:
    if isinstance(rule, FloorRule):
        return f"{rule.metric} under {rule.below:g} over {rule.window}"
    if isinstance(rule, DropRule):
        baseline = "its learned baseline" if rule.baseline is None else f"{rule.baseline:g}"
        where = ", in any segment too" if rule.segments else ""
        return f"{rule.metric} falls from {baseline}{where}"
    return f"for longer than is usual, and at least {format_duration(rule.after_ms)}"
