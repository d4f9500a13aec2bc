"""The task that watches the simulated model. deploy/compose/recallwatch.yaml has the same."""

from typing import Any

from monitor.config.task import STREAMS, Stream

NAME = "fraud"
GENUINE, FRAUD = "genuine", "fraud"
SEGMENT = "channel"
FLOOR, FLOOR_WINDOW = 0.8, "10s"
TOPIC_PREFIX = "recallwatch-demo"

SETTINGS: dict[str, Any] = {
    "classes": [GENUINE, FRAUD],
    "positive": FRAUD,
    "threshold": 0.1,
    "horizon": "1m",
    "windows": [FLOOR_WINDOW, "1m", "5m"],
    "segments": [SEGMENT],
    "costs": {FRAUD: {GENUINE: 90}, GENUINE: {FRAUD: 10}},
    "alerts": [{"metric": "recall"}, {"metric": "recall", "below": FLOOR, "window": FLOOR_WINDOW}],
}


def topics(prefix: str) -> dict[Stream, str]:
    return {stream: f"{prefix}.{stream}" for stream in STREAMS}
