apiVersion: v1
kind: Service
metadata:
  {{- include "recallwatch.metadata" (list . "" dict) | nindent 2 }}
spec:
  # One task's trouble makes every replica unready. Each still serves the other tasks, and its
  # status page says what is wrong.
  publishNotReadyAddresses: true
  selector:
    {{- include "recallwatch.selector" . | nindent 4 }}
  ports:
    - {name: web, port: 8742, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "recallwatch.metadata" (list . "-pods" (dict "app.kubernetes.io/component" "pods")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "recallwatch.selector" . | nindent 4 }}
  ports:
    - {name: web, port: 8742, targetPort: web}
