"""The PromQL that the dashboards share."""

ALERT_LABELS = "task, alert, window, model, version, class, segment, value"


def chosen(*labels: str) -> str:
    """Matches each label with the variable of its name.

    Grafana's own escaping lets a double quote end the string. Nothing in a raw string needs
    escaping, and only a backtick can end it: the variables offer no value that has one.
    """
    return ", ".join(f"{label}=`${{{label}:raw}}`" for label in labels)


def any_chosen(*labels: str) -> str:
    """The same, for variables that can hold several values."""
    return ", ".join(f"{label}=~`${{{label}:regex}}`" for label in labels)


def series(name: str, *matchers: str) -> str:
    return f"recallwatch_{name}{{{', '.join((chosen('job'), *matchers))}}}"


def gauge(name: str, by: str, *matchers: str) -> str:
    """Leaves NaN out, so that it is a gap.

    `by` lists each label that the matchers leave free, so `max` only drops the replica's.
    """
    return f"max by ({by}) ({series(name, *matchers)} >= 0)"


def per_second(name: str, by: str, *matchers: str) -> str:
    return f"max by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def pairs(by: str, *matchers: str, family: str = "confusion") -> str:
    return f"sum by ({by}) ({gauge(family, f'{by}, actual, predicted', *matchers)})"


def pairs_of_each_class(by: str, *matchers: str) -> str:
    """With the label `class`, as the ratios have it."""
    cells = gauge("confusion", f"{by}, actual, predicted", *matchers)
    return f'sum by ({by}, class) (label_replace({cells}, "class", "$1", "actual", "(.*)"))'


def bound(metric: str, which: str, by: str, *matchers: str) -> str:
    return gauge("interval", by, *matchers, f'metric="{metric}"', f'bound="{which}"')


def seconds_behind(*matchers: str) -> str:
    """A follower's clock is a copy of the leader's, and can only be older."""
    clock = series("clock_timestamp_seconds", *matchers)
    return f"clamp_min(min by (task) (timestamp({clock}) - ({clock} > 0)), 0)"


def stale_tasks(*matchers: str) -> str:
    """A replica that is cut off is stale by itself, so a leader's word goes first."""
    of_leaders = f"{series('stale', *matchers)} and {series('cluster_leader')} == 1"
    return f"sum(max by (task) ({of_leaders}) or {gauge('stale', 'task', *matchers)})"


def tasks_without(name: str, *matchers: str) -> str:
    """How many have a 0 on any replica."""
    return f"sum(1 - min by (task) ({series(name, *matchers)}))"
