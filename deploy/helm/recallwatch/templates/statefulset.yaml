{{- $auth := .Values.auth }}
{{- $cluster := include "recallwatch.cluster" . }}
{{- $secrets := list }}
{{- range $path, $name := dict "/etc/auth" $auth.existingSecret "/etc/tls" .Values.tls.existingSecret }}
{{- if $name }}{{ $secrets = append $secrets (dict "name" $name "path" $path) }}{{ end }}
{{- end }}
{{- range .Values.secretMounts }}
{{- $secrets = append $secrets (dict "name" . "path" (print "/etc/secrets/" .)) }}
{{- end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.existingSecret) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "recallwatch.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  serviceName: {{ include "recallwatch.name" . }}-pods
  # In order, a pod that is unready from a bad config would block the update that mends it.
  podManagementPolicy: Parallel
  {{- if $cluster }}
  minReadySeconds: 15  # For shards to settle before the next replica goes.
  {{- end }}
  selector:
    matchLabels:
      {{- include "recallwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "recallwatch.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "recallwatch.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if $cluster }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "recallwatch.selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: recallwatch
          image: "{{ required "image.repository is needed; build the Dockerfile, push it, and name it here" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          ports:
            - {name: web, containerPort: 8742}
          env:
            {{- if $auth.anonymousRead }}
            - {name: RECALLWATCH_WEB__ANONYMOUS_READ, value: "true"}
            {{- else }}
            - {name: RECALLWATCH_WEB__READ_TOKEN_FILE, value: "/etc/auth/{{ $auth.readTokenKey }}"}
            {{- end }}
            {{- with $auth.tokenKey }}
            - {name: RECALLWATCH_WEB__TOKEN_FILE, value: "/etc/auth/{{ . }}"}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - {name: RECALLWATCH_WEB__TLS__CERT_FILE, value: /etc/tls/tls.crt}
            - {name: RECALLWATCH_WEB__TLS__KEY_FILE, value: /etc/tls/tls.key}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # The daemon is healthy all through a restore or a backlog, however long: only readiness
          # waits for those.
          startupProbe:
            httpGet: {scheme: {{ $scheme }}, port: web, path: /-/healthy}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: {{ $scheme }}, port: web, path: /-/healthy}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          # A cluster falls behind as one, maybe for the old replicas' sake. To wait for it to catch
          # up would hold back the rollout that mends it.
          readinessProbe:
            httpGet: {scheme: {{ $scheme }}, port: web, path: "/-/ready{{ if $cluster }}?stale=ok{{ end }}"}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/recallwatch, readOnly: true}
            {{- range $index, $secret := $secrets }}
            - {name: secret-{{ $index }}, mountPath: {{ quote $secret.path }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap:
            name: {{ include "recallwatch.name" . }}
        {{- range $index, $secret := $secrets }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret.name }}
        {{- end }}
  {{- if $cluster }}
        # The state is in Kafka, and a claim would only tie a replica to its zone.
        - {name: state, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
  {{- end }}
