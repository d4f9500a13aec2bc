"""Says what a config means, defaults included."""

from collections.abc import Iterator

from monitor.config.daemon import Config
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.values import format_duration


def summarise(config: Config) -> Iterator[str]:
    yield f"Metrics at http://{config.web.listen}/metrics; state in {config.state_dir.absolute()}"
    for name, task in config.tasks.items():
        yield ""
        yield f"task {name}"
        servers = ",".join(map(str, config.kafka.bootstrap_servers))
        for stream in STREAMS:
            topic = task.topics.get(stream)
            source = (
                f"topic {topic} at {servers}" if topic else f"POST /api/v1/tasks/{name}/{stream}"
            )
            yield f"  {stream:<12} {source}"
        yield from (f"  {key:<12} {text}" for key, text in _describe(task))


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
    for alert in task.alerts:
        yield "alert", f"{alert.title}: {alert.metric} under {alert.below:g} over {alert.window}"
    if not task.alerts:
        yield "alerts", "none"
