global:
  scrape_interval: 5s  # The demo's whole story takes a minute.
  evaluation_interval: 5s
rule_files: [rules.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
scrape_configs:
  - job_name: recallwatch
    static_configs:
      - targets: [recallwatch:8742]
