apiVersion: 1
providers:
  - name: recallwatch
    type: file
    options: {path: /etc/dashboards}
