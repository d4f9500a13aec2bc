{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "recallwatch.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
  annotations:
    {{- toYaml .Values.dashboards.annotations | nindent 4 }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
