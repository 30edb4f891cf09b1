# docs/guides/deploy.md explains how these fit together.

image:
  # No image is published: build deploy/Dockerfile, push it, and name it here. The default finds only an image
  # that was loaded onto the node, and never one that a stranger has put on a public registry.
  repository: localhost/covary
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:...; used instead of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

# With neither source, the server has the models in the image: the simulated reactor.
models:
  # Model name: the ConfigMap that holds its bundle (1 MiB at most).
  configMaps: {}
  # Or any volume with a folder for each model, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}

# More than one needs state.redis.url, and brings the three settings below into force.
replicas: 1
autoscaling:
  enabled: true
  maxReplicas: 8  # `replicas` is the least
  cpuPercent: 80  # of the CPU request
maxUnavailable: 1  # the disruption budget
maxConnectionAge: 300  # seconds after which callers reconnect, which spreads them over the replicas

state:
  # SQLite, for one replica. The claim outlives the release.
  volume:
    size: 2Gi  # holds the whole history of about 15,000 tags over all units; with more, trends are cut short
    storageClass: ""  # the cluster's default; it must not be a network file system
    existingClaim: ""
  redis:
    url: ""  # redis://[USER@]HOST:PORT/DATABASE or rediss://..., without the password; or redis+sentinel://...
    passwordSecret: ""  # a Secret with the key `password`
    caSecret: ""  # a Secret with the key `ca.crt`, for rediss:// under a private authority

tls:
  enabled: true  # turn it off only where a service mesh encrypts for the pod; tokens are still needed
  existingSecret: ""  # with tls.crt and tls.key; by default an authority and a certificate are generated
  extraNames: []  # more host names for the generated certificate
  extraAddresses: []  # and more IP addresses
  days: 3650
  clientCASecret: ""  # a Secret with ca.crt: callers then need a client certificate as well

auth:
  # Name: rights. Each token is generated once. Set a name to null to withdraw its token.
  tokens:
    monitor: [read]
    plant: [score]
    operator: [read, operate]
  existingSecret: ""  # instead, a Secret whose key `tokens` has lines of NAME RIGHTS TOKEN

server:
  host: 0.0.0.0  # "::" in an IPv6 cluster
  port: 50051
  metricsPort: 9464
  drainDelay: 5  # with Redis: seconds for which a stopping pod serves on, while callers are sent elsewhere
  drainTimeout: 20  # seconds that calls in flight then get
  # Limits and other options of `covary serve`, such as {max-units: 20000, log-level: warning}.
  options: {}

service:
  type: ClusterIP  # for gRPC only; metrics have a Service of their own, inside the cluster
  annotations: {}

networkPolicy:
  enabled: true
  # Lists of NetworkPolicy peers. An empty list admits nobody. Callers outside the cluster need an ipBlock.
  grpcFrom:
    - podSelector: {}
  metricsFrom:
    - podSelector: {}
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus
  # Of itself the server opens no connection but to DNS and Redis's port. This narrows where Redis may be; empty is anywhere.
  redisTo: []
  # Lists of NetworkPolicy egress rules, for the server's pods and the bridge's. Any rule also opens DNS.
  egress: []
  # These apply only without tls.enabled, so that a mesh's sidecar reaches its control plane: Istio's, and Linkerd's.
  meshEgress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}}]
      ports: [{port: 15012}]
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: linkerd}}}]
      ports: [{port: 8080}, {port: 8086}, {port: 8090}]

# One pod that runs `covary bridge` between an OPC UA server and this release.
bridge:
  enabled: false
  configSecret: ""  # a Secret with the key `bridge.toml`, and one for each file that it names
  tokenKey: plant  # the key, in the tokens' Secret, that holds a token with the score right
  caKey: ca.crt  # the key, in the TLS Secret, of its authority; empty for a public one
  clientCertSecret: ""  # with tls.crt and tls.key; needed with tls.clientCASecret
  # Egress rules that reach the OPC UA server, such as [{to: [{ipBlock: {cidr: 192.0.2.7/32}}], ports: [{port: 4840}]}].
  egress: []
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 1Gi

# CronJobs that run `covary retrain` on models.volume, which they must be able to write to.
retrain:
  enabled: false
  image:  # built with ALL_COMMANDS=true, since the server's own cannot train
    repository: ""
    tag: ""  # the chart's appVersion
    digest: ""
  data: {}  # a volume with the historian's exports, such as {persistentVolumeClaim: {claimName: exports}}
  # By model, such as {reactor: {files: [reactor.csv], options: [--lab-delay=8h]}}. A job may have its own `schedule`,
  # and names its `model` if that name will not do for a CronJob.
  jobs: {}
  schedule: "0 3 * * 0"
  deadline: 14400  # seconds
  besideServer: true  # on a node of the server's, as a ReadWriteOnce volume needs
  resources:
    requests:
      cpu: "1"
      memory: 1Gi
    limits:
      memory: 4Gi

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  tokenKey: monitor  # the key, in the tokens' Secret, that holds a token with the read right
  caKey: ca.crt  # the key, in the TLS Secret, of its authority; empty for a public one
  serverName: ""  # a name in the certificate; by default the Service's
  clientCertSecret: ""  # with tls.crt and tls.key; needed with tls.clientCASecret
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: docs/runbook.md  # where your people can read that page
  disabled: []  # names of alerts to leave out

# A ConfigMap for Grafana's dashboard sidecar. Turn it on in one release: the dashboard shows them all.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 2Gi

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
