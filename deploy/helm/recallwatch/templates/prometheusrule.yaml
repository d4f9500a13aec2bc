{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "recallwatch.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yml" | replace `job=~".*recallwatch.*"` (printf "job=%q" (include "recallwatch.job" .)) | fromYaml | toYaml | nindent 2 }}
{{- end }}
