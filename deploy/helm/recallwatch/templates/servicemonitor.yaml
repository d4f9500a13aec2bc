{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "recallwatch.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "recallwatch.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: web
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "recallwatch.job" . }}
      {{- if not .Values.auth.anonymousRead }}
      authorization:
        credentials:
          name: {{ quote .Values.auth.existingSecret }}
          key: {{ quote .Values.auth.readTokenKey }}
      {{- end }}
      {{- if .Values.tls.existingSecret }}
      scheme: https
      tlsConfig:
        {{- toYaml .Values.serviceMonitor.tlsConfig | nindent 8 }}
      {{- end }}
{{- end }}
