# Scrapes a daemon on the same machine: prometheus --config.file=deploy/prometheus.yml
scrape_configs:
  - job_name: recallwatch
    scrape_interval: 15s
    static_configs:
      - targets: [localhost:8742]
