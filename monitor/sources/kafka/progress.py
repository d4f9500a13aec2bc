"""Tells Kafka how far each task has got, so that lag tools see the daemon.

These offsets are never read back: the ones that count are saved with the state.
"""

import threading
from collections.abc import Callable

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition
from kafka import errors as kafka_errors
from structlog.typing import FilteringBoundLogger

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.clients import open_admin
from monitor.sources.kafka.problems import explain_error

Offsets = dict[tuple[str, int], int]  # By topic and partition.
_INTERVAL_S = 2.0
_DENIED_S = 60.0  # Brokers write each denial to their audit log.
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
                        error=explain_error(error, self._config),
                    )
                self._is_failing = True
                if isinstance(error, kafka_errors.AuthorizationError):
                    self._stopping.wait(_DENIED_S)

    def _report_for_a_while(self) -> None:
        reported: dict[str, Offsets] = {}
        with open_admin(self._config) as admin:
            for _ in range(_INTERVALS_PER_REFRESH):
                for task, offsets in self._offsets().items():
                    if offsets and offsets != reported.get(task):
                        _commit(admin, f"{self._config.group_prefix}.{task}", offsets)
                        reported[task], self._is_failing = offsets, False
                if self._stopping.wait(_INTERVAL_S):
                    return


def _commit(admin: KafkaAdminClient, group: str, offsets: Offsets) -> None:
    wanted = {TopicPartition(*k): OffsetAndMetadata(v, "", -1) for k, v in offsets.items()}
    try:
        results = admin.alter_group_offsets(group, wanted)
        if errors := set(results.values()) - {kafka_errors.NoError}:
            raise errors.pop()
    except kafka_errors.GroupAuthorizationFailedError:
        raise kafka_errors.GroupAuthorizationFailedError({group}) from None
