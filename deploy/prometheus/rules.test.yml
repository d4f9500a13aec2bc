# promtool test rules deploy/prometheus/rules.test.yml
# Each series has a sample a minute. The instances a and b are replicas.
rule_files: [rules.yml]
tests:
  - name: an alert is forwarded, outlasts a restart and a move, and resolves on evidence
    interval: 1m
    input_series:
      - series: recallwatch_alert_firing{job="recallwatch", instance="a", task="t", alert="recall_drop", metric="recall"}
        values: 0 1 1 stale
      - {series: 'recallwatch_ids_held{job="recallwatch", instance="a", task="t"}', values: 9 9 9 stale}
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="t"}', values: 0 0 0 stale}
      - series: recallwatch_alert_firing{job="recallwatch", instance="b", task="t", alert="recall_drop", metric="recall"}
        values: _x20 1 1 0 0
      - {series: 'recallwatch_ids_held{job="recallwatch", instance="b", task="t"}', values: _x20 9x3}
      - {series: 'recallwatch_stale{job="recallwatch", instance="b", task="t"}', values: _x20 0x3}
    alert_rule_test:
      - {alertname: RecallwatchAlert, eval_time: 0m}
      - alertname: RecallwatchAlert
        eval_time: 1m
        exp_alerts: &drop
          - exp_labels: {job: recallwatch, task: t, alert: recall_drop, metric: recall, severity: critical}
            exp_annotations: {summary: recall_drop is firing in task t.}
      - {alertname: RecallwatchAlert, eval_time: 15m, exp_alerts: *drop}
      - {alertname: RecallwatchAlert, eval_time: 21m, exp_alerts: *drop}
      - {alertname: RecallwatchAlert, eval_time: 22m}

  - name: the leader dies, a follower takes over two minutes later, and nobody is paged anew
    interval: 1m
    input_series:
      - {series: 'up{job="recallwatch", instance="a"}', values: 1x11 0x20}
      - {series: 'recallwatch_cluster_leader{job="recallwatch", instance="a", task="t"}', values: 1x11 stale}
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="t"}', values: 0x11 stale}
      - {series: 'recallwatch_ids_held{job="recallwatch", instance="a", task="t"}', values: 9x11 stale}
      - {series: 'recallwatch_alert_firing{job="recallwatch", instance="a", task="t", alert="recall_drop", metric="recall"}', values: 1x11 stale}
      - {series: 'recallwatch_notifications_pending{job="recallwatch", instance="a", task="t", receiver="slack"}', values: 1x11 stale}
      - {series: 'recallwatch_build_info{job="recallwatch", instance="b"}', values: 1x34}
      - {series: 'recallwatch_cluster_leader{job="recallwatch", instance="b", task="t"}', values: 0x13 1x20}
      - {series: 'recallwatch_stale{job="recallwatch", instance="b", task="t"}', values: 0x12 1 0x20}
      - {series: 'recallwatch_input_up{job="recallwatch", instance="b", task="t"}', values: 1x34}
      - {series: 'recallwatch_ids_held{job="recallwatch", instance="b", task="t"}', values: _x14 9x20}
      - {series: 'recallwatch_alert_firing{job="recallwatch", instance="b", task="t", alert="recall_drop", metric="recall"}', values: _x14 1x20}
      - {series: 'recallwatch_notifications_pending{job="recallwatch", instance="b", task="t", receiver="slack"}', values: _x14 1x20}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 25m
        exp_samples:  # One for each minute since it first fired.
          - {value: 26, labels: '{alertname="RecallwatchAlert", alertstate="firing", job="recallwatch", task="t", alert="recall_drop", metric="recall", severity="critical"}'}
          - {value: 16, labels: '{alertname="RecallwatchNotificationsFailing", alertstate="firing", job="recallwatch", task="t", receiver="slack", severity="critical"}'}
          - {value: 4, labels: '{alertname="RecallwatchReplicaOut", alertstate="firing", job="recallwatch", instance="a", severity="warning"}'}

  - name: a follower is cut off from Kafka, and then so is the leader
    interval: 1m
    input_series:
      - {series: 'recallwatch_cluster_leader{job="recallwatch", instance="a", task="t"}', values: 1x19 0x90}
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="t"}', values: 0x19 1x90}
      - {series: 'recallwatch_ids_held{job="recallwatch", instance="a", task="t"}', values: 9x19 stale}
      - {series: 'recallwatch_alert_firing{job="recallwatch", instance="a", task="t", alert="recall_drop", metric="recall"}', values: 1x19 stale}
      - {series: 'recallwatch_cluster_leader{job="recallwatch", instance="b", task="t"}', values: 0x110}
      - {series: 'recallwatch_stale{job="recallwatch", instance="b", task="t"}', values: 1x110}
      - {series: 'recallwatch_input_up{job="recallwatch", instance="b", task="t"}', values: 0x110}
    alert_rule_test:
      - {alertname: RecallwatchStalled, eval_time: 19m}
      - alertname: RecallwatchReplicaOut
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: recallwatch, instance: b, severity: warning}
            exp_annotations: {summary: 'The replica at b is down, or cannot do its share.'}
      - {alertname: RecallwatchNoLeader, eval_time: 24m}
      - alertname: RecallwatchNoLeader
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, severity: critical}
            exp_annotations: {summary: 'No replica leads task t, so it has no scores and no new alerts.'}
      - {alertname: RecallwatchAlert, eval_time: 100m, exp_alerts: *drop}

  - name: a feed's alert is a warning, a removed task's ends, and none is sent twice
    interval: 1m
    input_series:
      - series: recallwatch_alert_firing{job="recallwatch", instance="a", task="t", alert="labels_stalled"}
        values: 1 stale
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="t"}', values: 0 stale}
      - series: recallwatch_alert_firing{job="recallwatch-2", instance="c", task="t", alert="labels_stalled"}
        values: 1x70
      - series: recallwatch_notifications_total{job="recallwatch-2", instance="c", receiver="alertmanager@am:9093", outcome="delivered"}
        values: 1x70
    alert_rule_test:
      - alertname: RecallwatchAlert
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, alert: labels_stalled, severity: warning}
            exp_annotations: {summary: labels_stalled is firing in task t.}
      - {alertname: RecallwatchAlert, eval_time: 65m}

  - name: the daemon goes away
    interval: 1m
    input_series:
      - {series: 'recallwatch_build_info{job="recallwatch", instance="a"}', values: 1x9 stale}
      - {series: 'up{job="recallwatch", instance="a"}', values: 1x9 0x9}
      - {series: 'up{job="node", instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: RecallwatchAbsent, eval_time: 14m}
      - alertname: RecallwatchAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 'No recallwatch daemon is being scraped, so no model is watched.'}
      - {alertname: RecallwatchDown, eval_time: 14m}
      - alertname: RecallwatchDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: recallwatch, instance: a, severity: critical}
            exp_annotations: {summary: The daemon at a cannot be scraped.}

  - name: a task stays stale as it moves, and another only restarts
    interval: 1m
    input_series:
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="t"}', values: 1x5 stale}
      - {series: 'recallwatch_stale{job="recallwatch", instance="b", task="t"}', values: _x6 1x9}
      - {series: 'recallwatch_stale{job="recallwatch", instance="a", task="u"}', values: 1x7 0x9}
    alert_rule_test:
      - {alertname: RecallwatchStalled, eval_time: 9m}
      - alertname: RecallwatchStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, severity: critical}
            exp_annotations: {summary: 'Task t is behind, so its scores are old and its alerts stand still.'}

  - name: lag adds up over partitions, and is no trouble while the clock keeps up
    interval: 1m
    input_series:
      - {series: 'recallwatch_consumer_lag_records{job="recallwatch", instance="a", task="t", stream="labels", topic="l", partition="0"}', values: 6000x20}
      - {series: 'recallwatch_consumer_lag_records{job="recallwatch", instance="b", task="t", stream="labels", topic="l", partition="0"}', values: 6000x20}
      - {series: 'recallwatch_consumer_lag_records{job="recallwatch", instance="a", task="t", stream="labels", topic="l", partition="1"}', values: 6000x20}
      - {series: 'recallwatch_consumer_lag_records{job="recallwatch", instance="a", task="t", stream="labels", topic="l", partition="2"}', values: _x15 NaN}
      - {series: 'recallwatch_clock_timestamp_seconds{job="recallwatch", instance="a", task="t"}', values: -45+60x20}
      - {series: 'recallwatch_consumer_lag_records{job="recallwatch", instance="a", task="busy", stream="labels", topic="l", partition="0"}', values: 90000x20}
      - {series: 'recallwatch_clock_timestamp_seconds{job="recallwatch", instance="a", task="busy"}', values: -1+60x20}
    alert_rule_test:
      - {alertname: RecallwatchLagging, eval_time: 14m}
      - alertname: RecallwatchLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, stream: labels, severity: warning}
            exp_annotations: {summary: Task t has 12k labels still to read.}

  - name: the disk fills, and a reload is refused
    interval: 1m
    input_series:
      - {series: 'recallwatch_storage_up{job="recallwatch", instance="a", task="t"}', values: 1 0x5}
      - {series: 'recallwatch_config_last_reload_successful{job="recallwatch", instance="a"}', values: 1 0x15}
    alert_rule_test:
      - {alertname: RecallwatchCannotSave, eval_time: 2m}
      - alertname: RecallwatchCannotSave
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, severity: critical}
            exp_annotations: {summary: 'Task t cannot save its state, so its counts stand still.'}
      - {alertname: RecallwatchReloadRefused, eval_time: 10m}
      - alertname: RecallwatchReloadRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: recallwatch, instance: a, severity: warning}
            exp_annotations: {summary: 'The daemon at a refused its new config, and runs the old one.'}

  - name: a share of invalid events fires, filtered ones do not dilute it, and a few do not fire
    interval: 1m
    input_series:
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="t", stream="labels", outcome="invalid"}', values: 0+5x30}
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="t", stream="labels", outcome="accepted"}', values: 0+95x30}
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="t", stream="labels", outcome="filtered"}', values: 0+9000x30}
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="t", stream="predictions", outcome="invalid"}', values: 0+5x30}
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="t", stream="predictions", outcome="accepted"}', values: 0+995x30}
      - {series: 'recallwatch_events_total{job="recallwatch", instance="a", task="idle", stream="labels", outcome="invalid"}', values: 7x30}
    alert_rule_test:
      - alertname: RecallwatchRejectingEvents
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, stream: labels, severity: warning}
            exp_annotations: {summary: 'In task t, 5% of labels are invalid.'}

  - name: retention takes unread records
    interval: 1m
    input_series:
      - {series: 'recallwatch_gaps_total{job="recallwatch", instance="a", task="t", stream="labels", cause="retention"}', values: 3x5 4x70}
    alert_rule_test:
      - {alertname: RecallwatchMissedRecords, eval_time: 5m}
      - alertname: RecallwatchMissedRecords
        eval_time: 6m
        exp_alerts: &lost
          - exp_labels: {job: recallwatch, task: t, stream: labels, cause: retention, severity: warning}
            exp_annotations: {summary: Task t has lost unread labels (retention).}
      - {alertname: RecallwatchMissedRecords, eval_time: 70m}

  - name: records are lost as a task moves, and again in a long outage
    interval: 1m
    input_series:
      - {series: 'recallwatch_gaps_total{job="recallwatch", instance="a", task="t", stream="labels", cause="retention"}', values: 3x5 stale}
      - {series: 'recallwatch_gaps_total{job="recallwatch", instance="b", task="t", stream="labels", cause="retention"}', values: _x8 4x70 stale _x120 5x70}
    alert_rule_test:
      - {alertname: RecallwatchMissedRecords, eval_time: 8m, exp_alerts: *lost}
      - {alertname: RecallwatchMissedRecords, eval_time: 75m}
      - {alertname: RecallwatchMissedRecords, eval_time: 201m, exp_alerts: *lost}
      - {alertname: RecallwatchMissedRecords, eval_time: 265m}

  - name: a receiver is down, and notifications are given up on
    interval: 1m
    input_series:
      - {series: 'recallwatch_notifications_pending{job="recallwatch", instance="a", task="t", receiver="slack"}', values: 2x15}
      - {series: 'recallwatch_notifications_pending{job="recallwatch", instance="a", task="t", receiver="webhook"}', values: 1 1 0x13}
      - {series: 'recallwatch_notifications_total{job="recallwatch", instance="a", receiver="slack", outcome="failed"}', values: 0+1x15}
      - {series: 'recallwatch_notifications_total{job="recallwatch", instance="a", receiver="webhook", outcome="dropped"}', values: 0x11 1x3}
      - {series: 'recallwatch_notifications_overflowed_total{job="recallwatch", instance="a", task="t", receiver="slack"}', values: 0x11 9x3}
    alert_rule_test:
      - {alertname: RecallwatchNotificationsFailing, eval_time: 9m}
      - alertname: RecallwatchNotificationsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: recallwatch, task: t, receiver: slack, severity: critical}
            exp_annotations: {summary: The alerts of task t are not reaching slack.}
      - {alertname: RecallwatchNotificationsLost, eval_time: 11m}
      - alertname: RecallwatchNotificationsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: recallwatch, receiver: slack, severity: warning}
            exp_annotations: {summary: Notifications for slack were given up on.}
          - exp_labels: {job: recallwatch, receiver: webhook, severity: warning}
            exp_annotations: {summary: Notifications for webhook were given up on.}
