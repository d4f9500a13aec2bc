"""Tells Kafka how far each task has got, so that lag tools see the daemon.

These offsets are never read back: the ones that count are saved with the state.
"""

import threading
from collections.abc import Callable

from kafka import OffsetAndMetadata, TopicPartition
from kafka import errors as kafka_errors
from structlog.typing import FilteringBoundLogger

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka_clients import open_admin

Offsets = dict[tuple[str, int], int]  # By topic and partition.
_INTERVAL_S = 2.0
# Kafka forgets the offsets of a group that has been silent for a week.
_INTERVALS_PER_REFRESH = 300


class ProgressReporter:
    def __init__(
        self,
        config: KafkaConfig,
        offsets: Callable[[], dict[str, Offsets]],
        log: FilteringBoundLogger,
    ) -> None:
        """`offsets` gives each task's saved offsets. It is called on the reporter's thread."""
        self._config, self._offsets, self._log = config, offsets, log
        self._is_failing = False
        self._stopping = threading.Event()
        threading.Thread(target=self._run, name="kafka-progress", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.wait(_INTERVAL_S):
            try:
                if any(self._offsets().values()):
                    self._report_for_a_while()
            except Exception as error:
                if not self._is_failing:
                    self._log.warning(
                        "cannot commit offsets; counts are unaffected, but lag tools may be behind",
                        error=type(error).__name__,
                    )
                self._is_failing = True

    def _report_for_a_while(self) -> None:
        reported: dict[str, Offsets] = {}
        with open_admin(self._config) as admin:
            for _ in range(_INTERVALS_PER_REFRESH):
                for task, offsets in self._offsets().items():
                    if offsets and offsets != reported.get(task):
                        results = admin.alter_group_offsets(
                            f"{self._config.group_prefix}.{task}",
                            {
                                TopicPartition(*k): OffsetAndMetadata(v, "", -1)
                                for k, v in offsets.items()
                            },
                        )
                        if errors := set(results.values()) - {kafka_errors.NoError}:
                            raise errors.pop()
                        reported[task], self._is_failing = offsets, False
                if self._stopping.wait(_INTERVAL_S):
                    return
