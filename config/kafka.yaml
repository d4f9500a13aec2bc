# Two tasks read from Kafka. docs/config.md lists every key.
kafka:
  bootstrap_servers: [localhost:9092]
state_dir: ./state              # Must outlive the process.
web:
  listen: 127.0.0.1:8742

tasks:
  fraud:
    predictions:
      topic: fraud.predictions
      fields: {id: txn.id}      # A dotted path: {"txn": {"id": 7}, "prediction": 1}
    labels:
      topic: fraud.labels       # With the default fields: {"id": 7, "label": 1}
    classes: [0, 1]
    positive: 1
    threshold: 0.65             # For predictions that have a score and no class.
    horizon: 7d                 # The longest that a label can take.
    windows: [5m, 1h, 1d]
    segments: [region]          # A matrix for each region, too.
    alerts:                     # Left out: a recall drop, and the feeds failing.
      - {metric: recall, segments: true}
      - {metric: precision, below: 0.5, window: 1d, severity: warning}
      - {feed: labels_stalled}

  ticket-routing:
    predictions: {topic: tickets.predictions}
    labels:
      topic: tickets.closed
      fields: {label: final_queue}
    classes: [billing, outage, other]   # With no positive class, each is scored.

# notify:
#   alertmanager: {urls: [http://localhost:9093]}
#   slack: {url_file: /run/secrets/slack-webhook}
