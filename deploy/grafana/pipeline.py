"""The daemon itself: what it reads, what it holds and what it sends."""

from grafana_foundation_sdk.builders import dashboard, timeseries

from deploy.grafana import parts
from deploy.grafana.parts import BYTES, COUNT, RATE, SECONDS, Line
from deploy.grafana.queries import (
    any_chosen,
    chosen,
    gauge,
    per_second,
    seconds_behind,
    series,
    stale_tasks,
    tasks_without,
)

_TASKS = any_chosen("task")
_STREAM, _STREAM_LEGEND = "task, stream", "{{task}} {{stream}}"
_FATES = {"joined": "joined", "expired": "expired", "missed": "missed_records"}


def build() -> dashboard.Dashboard:
    lag = gauge("consumer_lag_records", f"{_STREAM}, topic, partition", _TASKS)
    # Unlike a task's counters, these belong to each replica, and so add up.
    attempts = f"rate({series('notifications_total')}[$__rate_interval])"
    no_receiver = "No receiver is configured"
    figures = [
        parts.alarm(
            "Stale tasks",
            "Their clock is over `stale_after` behind, or their state is being opened.",
            stale_tasks(_TASKS),
        ),
        parts.alarm(
            "Cannot read",
            "Tasks whose topics cannot be read. `/-/ready` says why.",
            tasks_without("input_up", _TASKS),
        ),
        parts.alarm(
            "Cannot save",
            "Tasks whose state cannot be saved, as on a full disk.",
            tasks_without("storage_up", _TASKS),
        ),
        parts.alarm(
            "Refused reloads",
            "Daemons that run an older config than their file's.",
            f"sum(1 - {gauge('config_last_reload_successful', 'instance')})",
        ),
    ]
    graphs = [
        parts.graph(
            "Behind by",
            "How old each task's counts are.",
            SECONDS,
            behind=(seconds_behind(_TASKS), "{{task}}"),
        ),
        parts.graph(
            "Consumer lag",
            "Records on the broker that are not yet in the counts.",
            COUNT,
            lag=(f"sum by ({_STREAM}) ({lag})", _STREAM_LEGEND),
        ).no_value("No task reads from Kafka"),
        parts.graph(
            "Events",
            "What became of each event that was read. An outcome that never came up is left out.",
            RATE,
            events=_seen("events_total", "outcome"),
        ),
        parts.graph(
            "Invalid events",
            "By cause. The status page and the log say where the latest ones are.",
            RATE,
            invalid=_seen("invalid_events_total", "cause"),
        ).no_value("None has been invalid"),
        parts.graph(
            "Joined, expired and missed",
            "Expired events never met their other half. Missed records left the topic unread.",
            RATE,
            **{
                fate: (per_second(f"{family}_total", _STREAM, _TASKS), f"{_STREAM_LEGEND} {fate}")
                for fate, family in _FATES.items()
            },
        ),
        parts.graph(
            "Waiting",
            "Events whose other half has not come. It levels off within one horizon.",
            COUNT,
            waiting=(gauge("waiting", _STREAM, _TASKS), _STREAM_LEGEND),
        ),
        parts.graph(
            "Ids held",
            "Once for each model and version.",
            COUNT,
            ids=(gauge("ids_held", "task", _TASKS), "{{task}}"),
        ),
        parts.graph(
            "State size",
            "The join in memory, the state on disk, and all the memory of each process.",
            BYTES,
            memory=(gauge("state_memory_bytes", "task", _TASKS), "{{task}} in memory"),
            disk=(gauge("state_disk_bytes", "task", _TASKS), "{{task}} on disk"),
            process=(
                f"max by (instance) (process_resident_memory_bytes{{{chosen('job')}}})",
                "process {{instance}}",
            ),
        ),
        parts.graph(
            "Notification attempts",
            "For all tasks. A failed one is tried again, and a dropped one is not.",
            RATE,
            attempts=(f"sum by (receiver, outcome) ({attempts})", "{{receiver}} {{outcome}}"),
        ).no_value(no_receiver),
        parts.graph(
            "Notifications pending",
            "Saved, and not yet delivered.",
            COUNT,
            pending=(
                gauge("notifications_pending", "task, receiver", _TASKS),
                "{{task}} {{receiver}}",
            ),
        ).no_value(no_receiver),
    ]
    panels = [
        *(figure.span(6) for figure in figures),
        *(graph.span(12) for graph in (*graphs, *_cluster())),
    ]
    return parts.board("pipeline", "Lag, events, state and notifications.", panels).with_variable(
        parts.several(parts.variable("task", "stale"))
    )


def _cluster() -> list[timeseries.Panel]:
    leads = gauge("cluster_leader", "task", _TASKS)
    shards = gauge("cluster_shards", "task, instance", _TASKS)
    graphs = [
        parts.graph(
            "No leader",
            "1 while no replica exports the task's scores. A failover takes up to a minute.",
            COUNT,
            leaderless=(f"1 - {leads}", "{{task}}"),
        ),
        parts.graph(
            "Shards",
            "How many each replica has open.",
            COUNT,
            shards=(shards, "{{task}} {{instance}}"),
        ),
    ]
    return [graph.decimals(0).no_value("This is not a cluster") for graph in graphs]


def _seen(family: str, kind: str) -> Line:
    by = f"{_STREAM}, {kind}"
    rates = f"{per_second(family, by, _TASKS)} and {gauge(family, by, _TASKS)} > 0"
    return rates, f"{_STREAM_LEGEND} {{{{{kind}}}}}"
