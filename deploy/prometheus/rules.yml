# docs/runbook.md has an entry for each alert, and rules.test.yml a test.
#
# These watch each job that has "recallwatch" in its name; the Helm chart puts its own job in place
# of that matcher. A task's alerts drop instance and pod, as a task may move between replicas.
# While it moves, nothing exports its counts: last_over_time(...[3m]) bridges that gap.
groups:
  - name: recallwatch
    rules:
      # Forwards the daemon's alerts, unless it sends them to an Alertmanager itself. While a task's
      # counts (such as ids_held) are not exported, in a restore or with no leader, what was firing
      # goes on firing. That ends an hour after any daemon last had the task.
      - alert: RecallwatchAlert
        expr: |
          (
            max without (instance, pod) (recallwatch_alert_firing{job=~".*recallwatch.*"} == 1)
            unless on (job) recallwatch_notifications_total{receiver=~"alertmanager.*"}
          ) or (
            max without (alertname, alertstate, severity) (
              ALERTS{alertname="RecallwatchAlert", job=~".*recallwatch.*"}
            )
            and on (job, task) present_over_time(recallwatch_stale{job=~".*recallwatch.*"}[1h])
            unless on (job, task) recallwatch_ids_held
          )
        labels:
          severity: '{{ if $labels.metric }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: '{{ $labels.alert }} is firing in task {{ $labels.task }}.'

      - alert: RecallwatchAbsent
        expr: absent(recallwatch_build_info{job=~".*recallwatch.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No recallwatch daemon is being scraped, so no model is watched.

      - alert: RecallwatchDown
        expr: up{job=~".*recallwatch.*"} == 0 unless on (job) recallwatch_cluster_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon at {{ $labels.instance }} cannot be scraped.

      - alert: RecallwatchReplicaOut
        expr: |
          max without (task) (
            up{job=~".*recallwatch.*"} == 0 or recallwatch_input_up{job=~".*recallwatch.*"} == 0
          ) and on (job) max_over_time(recallwatch_cluster_leader[3m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replica at {{ $labels.instance }} is down, or cannot do its share.

      - alert: RecallwatchNoLeader
        expr: max without (instance, pod) (recallwatch_cluster_leader{job=~".*recallwatch.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica leads task {{ $labels.task }}, so it has no scores and no new alerts.

      # A replica that is cut off from Kafka is stale by itself: the leader knows better.
      - alert: RecallwatchStalled
        expr: |
          max without (instance, pod) (recallwatch_stale{job=~".*recallwatch.*"}) == 1
          unless on (job, task) (recallwatch_stale == 0 and recallwatch_cluster_leader == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Task {{ $labels.task }} is behind, so its scores are old and its alerts stand still.

      - alert: RecallwatchLagging
        expr: |
          sum without (topic, partition) (
            max without (instance, pod) (
              last_over_time(recallwatch_consumer_lag_records{job=~".*recallwatch.*"}[3m]) >= 0
            )
          ) > 10000
          and on (job, task) (
            timestamp(recallwatch_clock_timestamp_seconds) - recallwatch_clock_timestamp_seconds > 30
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} has {{ $value | humanize }} {{ $labels.stream }} still to read.

      - alert: RecallwatchCannotSave
        expr: min without (instance, pod) (recallwatch_storage_up{job=~".*recallwatch.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Task {{ $labels.task }} cannot save its state, so its counts stand still.

      - alert: RecallwatchRejectingEvents
        expr: |
          max without (instance, pod, outcome) (
            rate(recallwatch_events_total{job=~".*recallwatch.*", outcome="invalid"}[15m])
          ) / sum without (outcome) (
            max without (instance, pod) (
              rate(recallwatch_events_total{job=~".*recallwatch.*", outcome!="filtered"}[15m])
            )
          ) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: In task {{ $labels.task }}, {{ $value | humanizePercentage }} of {{ $labels.stream }} are invalid.

      # Records are mostly lost in an outage, so the rise comes with a series' first sample after
      # it, perhaps from another replica, where increase() cannot see it.
      - alert: RecallwatchMissedRecords
        expr: |
          max without (instance, pod) (last_over_time(recallwatch_gaps_total{job=~".*recallwatch.*"}[3m]))
            > min without (instance, pod) (min_over_time(recallwatch_gaps_total{job=~".*recallwatch.*"}[1h]))
          or max without (instance, pod) (last_over_time(recallwatch_gaps_total{job=~".*recallwatch.*"}[3m]))
            > max without (instance, pod) (last_over_time(recallwatch_gaps_total{job=~".*recallwatch.*"}[7d] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} has lost unread {{ $labels.stream }} ({{ $labels.cause }}).

      - alert: RecallwatchNotificationsFailing
        expr: |
          max without (instance, pod) (
            last_over_time(recallwatch_notifications_pending{job=~".*recallwatch.*"}[3m])
          ) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The alerts of task {{ $labels.task }} are not reaching {{ $labels.receiver }}.

      - alert: RecallwatchNotificationsLost
        expr: |
          max without (instance, pod, task, outcome) (
            increase(recallwatch_notifications_total{job=~".*recallwatch.*", outcome="dropped"}[1h])
            or increase(recallwatch_notifications_overflowed_total{job=~".*recallwatch.*"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications for {{ $labels.receiver }} were given up on.

      - alert: RecallwatchReloadRefused
        expr: recallwatch_config_last_reload_successful{job=~".*recallwatch.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemon at {{ $labels.instance }} refused its new config, and runs the old one.
