{{- if gt (int .Values.replicaCount) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "recallwatch.metadata" (list . "" dict) | nindent 2 }}
spec:
  maxUnavailable: 1
  # While Kafka is down no replica is ready, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "recallwatch.selector" . | nindent 6 }}
{{- end }}
