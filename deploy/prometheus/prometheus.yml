# Scrapes a daemon on the same machine: prometheus --config.file=deploy/prometheus/prometheus.yml
rule_files: [rules.yml]
scrape_configs:
  - job_name: recallwatch
    scrape_interval: 15s
    static_configs:
      - targets: [localhost:8742]
