# docs/operations.md walks through these. Objects and Secrets are named RELEASE-SERVICE, as in wakeline-trajectory.

image:
  # Required: where you pushed what `make image` built.
  repository: ""
  # Defaults to the chart's appVersion. A digest, such as sha256:..., comes before it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a name that none of your other platforms has, such as production. Records of erasures are bound to it, so
# keep it through a restore.
platformName: ""

# Where browsers reach the console, such as https://wakeline.example.com. Reviews link to it.
publicUrl: ""

# Your identity providers. The keys are those of an issuer in docs/configuration.md. None grants the `platform` role,
# unless its `roles` or `subjects` say so.
issuers: []
# In PEM. Trusts the operator and member tokens that `wakeline token` signs with this key, until you have an issuer.
bootstrapPublicKey: ""

# Signs people in to the console with OpenID Connect, by running oauth2-proxy in its pods. It needs publicUrl.
signIn:
  enabled: false
  # Required: an image of oauth2-proxy 7.15 or later.
  image: ""
  # Which of `issuers` signs people in. Defaults to the first. Its `audience` is the client id.
  issuer: ""
  # A Secret with the keys client-secret and cookie-secret. Defaults to RELEASE-sign-in.
  secret: ""
  # Add those that bring your tenant and role claims, and offline_access if refresh tokens need it.
  scopes: [openid, profile, email]
  # A token of this age is refreshed. Keep it below the lifetime of your ID tokens.
  refreshSeconds: 240
  extraArgs: []
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 128Mi}

cluster:
  domain: cluster.local
  # The `iss` of service account tokens: kubectl get --raw /.well-known/openid-configuration
  serviceAccountIssuer: https://kubernetes.default.svc.cluster.local
  # The services fetch that issuer's keys from here.
  apiServer: https://kubernetes.default.svc
  # Service accounts of your own that get the `platform` role, as system:serviceaccount:NAMESPACE:NAME.
  platformAccounts: []
  # "[::]" in a cluster with IPv6.
  listenHost: 0.0.0.0

postgres:
  # As libpq's sslmode. One in a Secret's URL comes first.
  sslMode: verify-full

tls:
  # TLS on every port. Each service reads tls.crt, tls.key and ca.crt from the Secret RELEASE-SERVICE-tls.
  # A renewed certificate is served without a restart. A new CA needs one.
  enabled: false
  # Has cert-manager make those Secrets, as in {kind: ClusterIssuer, name: internal}. The issuer must fill in ca.crt.
  issuerRef: {}

# Trusted besides the public CAs: for PostgreSQL, RabbitMQ, issuers, GitHub, models, a proxy and a collector.
privateCa:
  configMap: ""
  key: ca.crt

# For outbound HTTP. Names inside the cluster bypass it.
proxy:
  url: ""
  # Instead of `url`, if it holds a password: a Secret with the key `url`.
  secret: ""
  bypass: []

tracing:
  # An OTLP collector's gRPC port, such as http://collector.observability.svc:4317.
  endpoint: ""

githubPublisher:
  # A Secret whose key `keys` holds Fernet keys, one to a line. Defaults to RELEASE-encryption-keys.
  encryptionKeysSecret: ""
  githubApiUrls: [https://api.github.com]

runtime:
  # Providers and profiles, as the text of an agents file: --set-file runtime.agents=agents.toml
  agents: ""
  # The variables that the agents file names, as in {OPENAI_API_KEY: {secret: models, key: openai}}.
  keys: {}
  workspaces:
    sizeLimit: 20Gi
    # Instead of a folder that ends with its pod. All replicas mount it, so it must be ReadWriteMany.
    existingClaim: ""
    # Confirms that `unmaskedProc` can mount the claim. CephFS can be mounted on Linux 6.7 or later, and NFS cannot.
    claimSupportsIdmap: false
  processes:
    # Allows profiles that run processes: outside agents, `run_command`, and MCP servers with a command.
    enabled: false
    # What bubblewrap needs. The seccomp profile is a file on each node, under the kubelet's seccomp folder.
    seccompProfile: wakeline/bubblewrap.json
    appArmorProfile: ""
    # Runs the pod in a user namespace, with a /proc that bubblewrap may mount again. The restricted level forbids it.
    # It needs Kubernetes 1.33, and no volume of the pod may be on NFS.
    unmaskedProc: false
    # Allows the `local` executor, which confines nothing: its processes can read the service's secrets.
    allowLocal: false
  scaleOnExecutions:
    # Needs the monitoring rules, and an adapter that serves external metrics.
    enabled: false
    # Executions, waiting or under way, that a replica should have. It takes 512 at most by default.
    perReplica: 128

# Each entry of `services` may override any of these.
defaults:
  replicas: {min: 2, max: 8}
  autoscaling: {enabled: true, cpuPercent: 70}
  maxUnavailable: 1
  resources:
    # A replica is one Python process, and uses one core at most.
    requests: {cpu: 500m, memory: 384Mi}
    # Large requests take about four times BYTES_IN_FLIGHT, which is 256 MiB, on top of the replica's own memory.
    limits: {memory: 2Gi}
  # After its pod is told to stop, a replica serves for `delaySeconds`, while the cluster stops routing to it.
  # Calls in flight then get `seconds` to end.
  drain: {delaySeconds: 5, seconds: 20}
  # Any other setting, without its WAKELINE_ prefix, as in {TENANT_CALLS_PER_SECOND: 500}.
  settings: {}
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

services:
  session-history:
    enabled: true
  trajectory:
    enabled: true
  github-publisher:
    enabled: true
  runtime:
    enabled: true
    resources:
      # The default's 2Gi, and 3Gi for one command at the default `memory_mib` with its /tmp and /dev/shm full.
      # Add to it for as many commands as may be near their limit at once.
      limits: {memory: 5Gi}
  console:
    enabled: true
    resources:
      requests: {cpu: 100m, memory: 192Mi}
      limits: {memory: 512Mi}

migrations:
  enabled: true
  deadlineSeconds: 1800

# Nothing else can be exposed. Each of the five may set its own `host`, `tlsSecret` and `annotations`.
ingress:
  # The Gateways that routes attach to, as in [{name: public, namespace: gateways, sectionName: https}].
  # Without any, the chart makes an Ingress for each endpoint instead.
  gateways: []
  host: ""
  annotations: {}
  # Only for Ingresses. A Gateway's listener holds its own certificate.
  className: ""
  tlsSecret: ""
  webhooks: {enabled: false}
  mcp: {enabled: false}
  otlp: {enabled: false}
  otlpGrpc: {enabled: false}
  # Its host is that of publicUrl.
  console: {enabled: false}

networkPolicy:
  enabled: true
  # Who may connect, each as a list of NetworkPolicy peers. The services reach each other without being listed.
  from:
    # To the console, and to the ports of the endpoints that are exposed. The pods that a controller deploys beside
    # each of ingress.gateways are admitted as well. For a cloud's load balancer, give its addresses as an ipBlock.
    ingress:
      - namespaceSelector:
          matchExpressions:
            - {key: kubernetes.io/metadata.name, operator: In, values: [envoy-gateway-system, traefik, ingress-nginx]}
    # To /metrics.
    monitoring:
      - namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: monitoring}
    # Your own programs, to every port but the console's.
    clients: []
  # Where the services may connect, each as a list of NetworkPolicy egress rules. Narrow them with `to`.
  to:
    dns:
      - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # For all but the console.
    datastores:
      - ports: [{port: 5432}, {port: 6432}, {port: 5671}, {port: 5672}]
    # For all, but for the console only with signIn. The API server is one of them.
    issuers:
      - ports: [{port: 443}, {port: 6443}]
    # For all, if there is a tracing.endpoint.
    collector:
      - ports: [{port: 4317}]
    # For the publisher and the runtime: GitHub, models and MCP servers.
    outside:
      - ports: [{port: 443}]
    # For the same services as `issuers`, if there is a proxy.
    proxy:
      - ports: [{port: 3128}, {port: 8080}]

monitoring:
  # A PodMonitor for each service and a PrometheusRule, for the Prometheus operator.
  enabled: false
  labels: {}
  dashboard:
    # A ConfigMap for Grafana's sidecar.
    enabled: false
    labels: {grafana_dashboard: "1"}
