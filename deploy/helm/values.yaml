# embedded: one pod with every role, and SQLite on a volume. An update stops the old pod before it
#   starts the new one, which then audits what it missed. While its RPC node is down the pod is not
#   ready, but the Service still leads to it, so that the dashboard can say that it is behind.
# distributed: a Deployment for each role, on your own Kafka and PostgreSQL.
mode: embedded

# The `casino` label of its metrics and alerts. Default: the release's name.
casino: ""

nameOverride: ""
fullnameOverride: ""

# No image is published. Build the Dockerfile, and push it where your cluster can pull it.
image:
  repository: fairwatch
  # Default: the chart's appVersion.
  tag: ""
  # sha256:…, which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of fairwatch.toml: --set-file config=fairwatch.toml. It goes into a ConfigMap, so keep
# secrets out of it. The values below override it.
config: ""
# The text of the program's IDL: --set-file idl=idl.json.
idl: ""
# More files to put beside fairwatch.toml, by name, such as the IDLs of upgrades.
files: {}

# The program's id. Default: the IDL's address.
program: ""
# Where the audit begins. Default: at the tip.
fromSlot: ""
# RPC requests a second, for each pod that makes any. The default fits the public endpoint.
rpcRate: ""
# Where the public reaches the dashboard. Default: the Ingress's address.
publicUrl: ""

# Give each either a `value`, which the chart puts in its own Secret, or the name of an
# `existingSecret` and the `key` in it. Lists are written between commas. A pod gets only the
# secrets that its role needs.
secrets:
  # RPC URLs. The chart refuses to install or upgrade without them.
  rpc: {value: "", existingSecret: "", key: rpc}
  # WebSocket URLs. Default: beside each RPC URL.
  ws: {value: "", existingSecret: "", key: ws}
  # postgresql://user:password@host/database. Required in distributed mode.
  db: {value: "", existingSecret: "", key: db}
  kafkaPassword: {value: "", existingSecret: "", key: kafkaPassword}
  # Webhook URLs, the key that signs their bodies, Apprise URLs, and the dead-man's switch.
  webhook: {value: "", existingSecret: "", key: webhook}
  signingKey: {value: "", existingSecret: "", key: signingKey}
  notify: {value: "", existingSecret: "", key: notify}
  heartbeatUrl: {value: "", existingSecret: "", key: heartbeatUrl}

# An upgrade is refused if it would lose one of the release's FAIRWATCH_* variables or files. Name
# here those that you mean to lose, such as [FAIRWATCH_WEBHOOK, idl.json]. Other values are not
# compared, and `helm template` cannot compare any, so always upgrade with --reuse-values.
drop: []

# --- Embedded mode ---

embedded:
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# The claim outlives `helm uninstall`. SQLite needs a block device, not a network file system.
persistence:
  enabled: true
  existingClaim: ""
  storageClass: ""
  size: 20Gi

# --- Distributed mode ---

kafka:
  # HOST:PORT of each. Required.
  brokers: []
  # Where these are empty, `config` or fairwatch's default applies.
  topic: ""
  group: ""
  # Used when fairwatch creates the topic. More verifiers than partitions would sit idle.
  partitions: 12
  replicationFactor: ""
  # PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Set these here and not in `config`, which is also
  # read by the roles that are not given the password.
  securityProtocol: ""
  saslMechanism: ""
  saslUsername: ""
  # For OAUTHBEARER. With a token endpoint, saslUsername and secrets.kafkaPassword are the client's
  # id and secret. Or give the path of a token that extraVolumes and extraVolumeMounts provide.
  oauthTokenUrl: ""
  oauthScope: ""
  oauthTokenFile: ""
  # A Secret with certificates, and its keys. Name certKey and keyKey for mutual TLS.
  tls:
    existingSecret: ""
    caKey: ca.crt
    certKey: ""
    keyKey: ""

# A second subscriber or monitor does no harm, but repeats the first one's RPC requests.
subscriber:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

verifier:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 192Mi}
    limits: {memory: 512Mi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 75
    # More metrics in the autoscaler's own form, such as consumer lag through an adapter.
    extraMetrics: []

monitor:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

web:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

# One for each role. The embedded pod has none, since it could only block a node's drain.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# --- Network ---

# Metrics have their own port, so that the Ingress does not publish them. On IPv6, use "[::]".
listen:
  host: 0.0.0.0
  port: 8780
  metricsPort: 8781

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # A Secret with the host's certificate.
  tlsSecret: ""

# --- Monitoring ---

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects on.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # The absolute address of a copy of docs/runbook.md, which stays up when fairwatch is down.
  # Default: /runbook on the dashboard.
  runbookUrl: ""
  # By check, how many open findings you have dealt with, such as {board_mismatch: 1}.
  # Prefer `fairwatch findings acknowledge`, which records who, when and why.
  acknowledged: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# --- Every pod ---

serviceAccount:
  create: true
  name: ""
  annotations: {}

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

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
