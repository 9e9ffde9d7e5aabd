# Required. An image built from deploy/Dockerfile, or any whose entry point is the troupe command.
image:
  repository: ""
  tag: "" # By default the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required. The app module's path in the image.
app: ""

# Required. An existing Secret, whose keys become the nodes' environment. The chart creates no Secret.
#   TROUPE_JWT_SECRET    unless jwks.url is set
#   REDIS_URL            or REDIS_PASSWORD with redis.enabled, or TROUPE_POSTGRES_URL with store: postgres
#   NATS_URL             or NATS_PASSWORD with nats.enabled
#   OPENAI_API_KEY, and whatever else the app reads
# The two passwords go into URLs, so make them of letters and digits: openssl rand -hex 32
secretName: ""

# Where sessions are kept: redis or postgres. The chart can run a Redis, below. A PostgreSQL has to be your own.
store: redis

# Checks tokens against an identity provider's keys. Set all three or none.
jwks:
  url: ""
  issuer: ""
  audience: ""

# The most that a stopping node waits for its running effects. It exits as soon as they have ended, and each of them
# ends at its own timeout. A tool that is cut off becomes unknown. The pods' grace period is worked out from this.
drainSeconds: 86400

# Lets the workers run bubblewrap sandboxes, which the restricted Pod Security Standard forbids. See docs/kubernetes.md.
sandboxes:
  enabled: false
  seccompProfile: { type: Unconfined } # Or a Localhost profile that allows unshare, clone, mount and pivot_root.
  runtimeClassName: "" # Puts each worker in a virtual machine, such as one of Kata Containers.

# The first two need the Prometheus Operator. Add Prometheus to networkPolicy.metricsFrom.
monitoring:
  podMonitor: false
  alerts: false
  dashboard: false # A ConfigMap with the label that Grafana's sidecar looks for.
  labels: {} # For all three, such as the label by which your Prometheus selects them.

# Further settings and files for every node, such as TROUPE_SHARDS or a CA certificate.
env: {}
volumes: []
volumeMounts: []

serviceAccount:
  annotations: {}

# Nodes that serve the API and own the sessions.
actors:
  replicas: 3 # Used when autoscaling is off.
  autoscaling:
    enabled: true
    minReplicas: 3
    maxReplicas: 10
    cpuPercent: 70
    metrics: [] # Further autoscaling/v2 metrics.
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Nodes that make model calls and run tools.
workers:
  replicas: 2
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 20
    cpuPercent: 70
    metrics: []
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}
  # "/" would also publish the console, and /metrics, which asks for no token.
  paths: [/v1]

# Each list holds NetworkPolicy peers. An empty list lets nobody in.
networkPolicy:
  enabled: true
  apiFrom: [{ podSelector: {} }] # Pods of this namespace. Add your ingress controller.
  metricsFrom: []
  integrationsFrom: [] # Who may reach the chart's NATS, besides the nodes.
  # NetworkPolicy egress rules. Once there is one, nodes reach only these, DNS and the chart's Redis and NATS.
  egress: []

# One Redis on a volume, which fsyncs before it answers. For failover, bring your own.
redis:
  enabled: false
  image: redis:8-alpine
  # Past this, writes are refused. Keep it near half the memory limit: rewriting the log forks the process.
  maxMemory: 1gb
  storage: { size: 10Gi, className: "" }
  resources:
    requests: { cpu: 500m, memory: 2Gi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

# NATS with JetStream on volumes, which fsyncs before it acknowledges.
nats:
  enabled: false
  image: nats:2.11-alpine
  replicas: 3 # 1, 3 or 5. Choose before the first install.
  storage: { size: 10Gi, className: "" }
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Each gets a NATS user of its name, which can publish to troupe.in.{tenant}.{role}.> and nothing else.
  #   labs: { tenant: default, role: lab, password: { secretName: labs-nats, key: password } }
  integrations: {}
