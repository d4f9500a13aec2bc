# Watches the traffic of `recallwatch demo --traffic-only`.
kafka:
  bootstrap_servers: [kafka:19092]
web:
  anonymous_read: true
  external_url: http://localhost:8742
notify:
  alertmanager: {urls: [http://alertmanager:9093]}
tasks:
  fraud:
    predictions: {topic: recallwatch-demo.predictions}
    labels: {topic: recallwatch-demo.labels}
    classes: [genuine, fraud]
    positive: fraud
    threshold: 0.1
    horizon: 1m
    windows: [10s, 1m, 5m]
    segments: [channel]
    costs: {fraud: {genuine: 90}, genuine: {fraud: 10}}
    alerts:
      - {metric: recall}
      - {metric: recall, below: 0.8, window: 10s}
