# Alerts show at http://localhost:9093, and go no further.
route:
  receiver: nobody
  group_by: [alertname, task, model]
receivers:
  - name: nobody
