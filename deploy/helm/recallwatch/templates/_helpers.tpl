{{/* Leaves room for a pod's ordinal and revision in a label of 63 characters. */}}
{{- define "recallwatch.name" -}}
{{- ternary .Release.Name (printf "%s-recallwatch" .Release.Name) (contains "recallwatch" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* Tells this release from any other in the same Prometheus. */}}
{{- define "recallwatch.job" -}}
{{ .Release.Namespace }}/{{ include "recallwatch.name" . }}
{{- end }}

{{- define "recallwatch.selector" -}}
app.kubernetes.io/name: recallwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "recallwatch.labels" -}}
{{ include "recallwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the context, a suffix for the name, and further labels. */}}
{{- define "recallwatch.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "recallwatch.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "recallwatch.labels" $root | fromYaml) (index . 2) | toYaml | nindent 2 }}
{{- end }}

{{- define "recallwatch.config" -}}
{{- $config := required "config is needed; give it with --set-file config=recallwatch.yaml" .Values.config -}}
{{- if kindIs "string" $config }}{{ $config }}{{ else }}{{ toYaml $config }}{{ end -}}
{{- end }}

{{/* The cluster's name, or nothing for a lone daemon. */}}
{{- define "recallwatch.cluster" -}}
{{- get ((include "recallwatch.config" . | fromYaml).cluster | default dict) "name" | default "" -}}
{{- end }}

{{- define "recallwatch.check" -}}
{{- $config := include "recallwatch.config" . | fromYaml -}}
{{- if and (gt (int .Values.replicaCount) 1) (not (include "recallwatch.cluster" .)) -}}
{{- fail "replicaCount is over 1, but the config has no cluster.name, so each replica would count and alert alone; set it, or keep to 1" -}}
{{- end -}}
{{- if not (or .Values.auth.existingSecret .Values.auth.anonymousRead) -}}
{{- fail "say who may read: set auth.existingSecret to a Secret with a read-token key, or set auth.anonymousRead=true" -}}
{{- end -}}
{{- if and .Values.auth.tokenKey (not .Values.auth.existingSecret) -}}
{{- fail "auth.tokenKey names a key of no Secret; set auth.existingSecret" -}}
{{- end -}}
{{- if and (get ($config.web | default dict) "tls") (not .Values.tls.existingSecret) -}}
{{- fail "the config has web.tls, which the probes would not know of; set tls.existingSecret instead" -}}
{{- end -}}
{{- if and .Values.serviceMonitor.enabled .Values.tls.existingSecret (not .Values.serviceMonitor.tlsConfig) -}}
{{- fail "Prometheus scrapes a pod by its address, which no certificate names; set serviceMonitor.tlsConfig" -}}
{{- end -}}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) -}}
{{- fail "the rules watch the job that the ServiceMonitor makes; set serviceMonitor.enabled=true" -}}
{{- end -}}
{{- end }}
