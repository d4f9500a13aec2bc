image:
  repository: ""  # Required: where you pushed the image that the Dockerfile builds.
  tag: ""  # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Required: the daemon's config. Give it as text, with --set-file config=recallwatch.yaml, or as
# keys here; then Helm reads a bare no or 1.0 as false or 1, so quote such names. It goes into a
# ConfigMap, so it should hold no secret. The image sets state_dir and web.listen.
config:

# Over 1 needs cluster.name in the config.
replicaCount: 1

# Required: either existingSecret or anonymousRead.
auth:
  existingSecret: ""
  readTokenKey: read-token  # For the status page, the API and /metrics.
  tokenKey: ""  # For sending events and resetting baselines. Empty: nobody may.
  anonymousRead: false  # Lets anyone who can reach the pod read.

tls:
  existingSecret: ""  # Of type kubernetes.io/tls. The port then speaks only HTTPS.

# Names of Secrets, each mounted at /etc/secrets/NAME for the config's *_file keys.
secretMounts: []
# As in a container's spec. RECALLWATCH_* variables override the config.
env: []
envFrom: []

# For a lone daemon. A cluster's state is in Kafka, so its replicas get no claim.
persistence:
  size: 10Gi
  storageClass: ""  # The cluster's default, if empty. It must honour fsync.

# Memory grows with the ids held: see docs/operating.md.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 2Gi}

serviceAccountName: ""  # An existing one, as for IAM on Amazon MSK.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# kube-prometheus-stack ignores these two unless they have the label release: ITS_RELEASE_NAME.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  tlsConfig: {}  # With tls: the ca and serverName that the certificate is checked against.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar. Enable it in one release only.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
