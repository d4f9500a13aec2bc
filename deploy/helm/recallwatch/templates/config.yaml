{{- include "recallwatch.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "recallwatch.metadata" (list . "" dict) | nindent 2 }}
data:
  {{- dict "config.yaml" (include "recallwatch.config" .) | toYaml | nindent 2 }}
