# The least that works, with no broker. Send events over HTTP:
#
#   curl localhost:8742/api/v1/tasks/fraud/predictions -d '{"id": 1, "prediction": 1}'
#   curl localhost:8742/api/v1/tasks/fraud/labels -d '{"id": 1, "label": 1}'
tasks:
  fraud: {}
