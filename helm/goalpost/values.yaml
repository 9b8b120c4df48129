image:
  # Required: where you pushed the image of deploy/Containerfile.
  repository: ""
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Secrets are only ever named here, never written. Each is a key of a Secret that you made.
secrets:
  # Required: the Secret that holds the keys below.
  name: ""
  # An acknowledged write survives a Postgres failover only with synchronous replication.
  databaseUrlKey: database-url
  natsUrlKey: nats-url
  adminTokenKey: admin-token
  # This key may be missing, for a verifier that needs none.
  verifierApiKeyKey: verifier-api-key

migrate:
  # Partitions that drivers share. Null keeps the number that the database has.
  partitions: null
  resources:
    requests: { cpu: 50m, memory: 32Mi }
    limits: { memory: 256Mi }

gateway:
  replicas: 2
  # How long a stopping pod still serves while it is taken out of the Service.
  drainSeconds: 5
  env: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }

driver:
  replicas: 2
  env: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }

verifier:
  # Ignored while autoscaling is on.
  replicas: 2
  # The deployment's verifier. With none, each tenant needs its own.
  url: ""
  model: ""
  env: []
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 1Gi }
  autoscaling:
    # Needs a metrics adapter that serves `metric` as an external metric.
    enabled: false
    minReplicas: 2
    maxReplicas: 20
    metric: goalpost_verifier_backlog
    # Verifications, waiting or running, that one pod should have.
    backlogPerPod: 200

logLevel: info

tracing:
  # An OTLP/HTTP endpoint, such as http://collector:4318. Empty turns tracing off.
  endpoint: ""
  sampleRatio: 0.01

# For every pod. Mount certificates here, and name them in `env`.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# goalpost never calls the Kubernetes API, so its pods mount no token.
serviceAccountName: ""
terminationGracePeriodSeconds: 60

service:
  type: ClusterIP
  port: 80

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  # Allow bodies of 16 MiB and answers that take 75 s, and turn response buffering off.
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the gateway's API. Empty means anyone.
  apiFrom: []
  # Who may reach /metrics.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Egress rules. Empty leaves egress open, since only you know where Postgres, NATS and the verifier are.
  egress: []

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
