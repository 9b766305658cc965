# The settings file, as docs/settings.md describes it. store, retention and brokers are required.
config:
  store: ""
  retention: ""
  brokers: null
  # Paths on the node, or globs. Each is mounted, at the same path, up to its first wildcard.
  log_dir: null # /var/lib/kafka
  # With no host, or the kubelet's probes cannot reach it.
  http: ":9308"
  # compression and encrypt_to go here too. identity_file does not: see config under serve and the Jobs.

# No image is published: build one with "make image", and push it to your registry.
image:
  repository: sediment
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# No fsGroup: on a broker's volume, it would change the ownership of the broker's files.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

agent:
  enabled: true
  # Secrets whose keys become environment variables, such as AWS_ACCESS_KEY_ID.
  envSecrets: []
  # Secrets whose keys become files, each under /secrets/<name>/.
  fileSecrets: []
  env: []
  serviceAccount:
    # An account that exists already. Without it the chart makes one.
    existing: ""
    # For workload identity.
    annotations: {}
  # Groups through which the agent can read the log directories.
  supplementalGroups: []
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {cpu: "1", memory: 512Mi}
  # Give the agent the brokers' own, so that it runs wherever they do.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  updateStrategy:
    type: RollingUpdate

# A Kafka endpoint for reading the archive. It only reads the store, so it has credentials of its own.
serve:
  enabled: false
  # Settings on top of config. It needs tls_cert and a way to authenticate clients, or insecure: true.
  # For encrypted topics, add identity_file: /secrets/<name>/<key>, and the Secret's name to fileSecrets.
  config:
    listen: ":9092"
  # With the brokers' node ids, serve is a relay to config.brokers. Without, it serves the archive alone.
  nodeIDs: []
  # Only a relay can have more than one.
  replicas: 1
  # A claim in which to keep consumer groups' offsets when serving the archive alone. Without it they go with the pod.
  stateClaim: ""
  serviceType: ClusterIP
  envSecrets: []
  fileSecrets: []
  env: []
  serviceAccount:
    existing: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: "2", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# A Job that copies what the archive lacks. In all else it is like the agent's pods.
backfill:
  enabled: false
  # Either a broker's volume claim, with the log directories inside it,
  claim: ""
  logDir: kafka-log*
  # or a node, where it reads config.log_dir. Give both for a claim that is in use on that node.
  nodeName: ""
  # Or no disk at all: it fetches from config.brokers, as a consumer does.
  fromBrokers: false
  args: []

# A Job beside each running broker, which restores onto that broker's volumes. They all run at once.
restore:
  enabled: false
  # What to restore, such as [--topic, "*", --adopt]. The chart adds --to-brokers and --to-log-dir.
  args: []
  # Raise it to run all the Jobs again.
  attempt: 1
  # An entry for each set of brokers that are laid out alike. In its texts, {id} stands for each of the ids.
  brokers: []
  #  - ids: [0, 1, 2]
  #    pod: kafka-{id}              # the Job runs on this pod's node; or give nodeName
  #    volumes:                     # each with a claim or a hostPath, and the broker's own mountPath and subPath
  #      - {claim: "data-kafka-{id}", mountPath: /var/lib/kafka}
  #    logDirs: [/var/lib/kafka/data]   # the broker's log.dirs
  # The brokers' user, on top of podSecurityContext. This one is Strimzi's.
  podSecurityContext: {runAsUser: 1001, runAsGroup: 0}
  # Settings on top of config, such as a client_config whose principal may create topics, or identity_file.
  config: {}
  # Accept that agents which mount the kubelet's directory can read identity_file while the Jobs run.
  exposeKeysToAgents: false
  # These add to the agent's.
  envSecrets: []
  fileSecrets: []
  env: []
  podLabels: {}
  podAnnotations: {}
  tolerations: []
  # With neither, the Jobs use the agent's account.
  serviceAccount:
    existing: ""
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}

# A CronJob that runs verify --deep. It only reads the store, so it has credentials of its own. Kubernetes 1.29 or later.
verify:
  enabled: false
  # In UTC.
  schedule: "0 3 * * 0"
  # The share of the entries that a run reads, such as 5%. Without it, a run reads the whole archive.
  sample: ""
  # The time between runs, such as 1d. With it, each run reads the next share; without it, a random one.
  samplePeriod: ""
  # How many pods share the partitions, up to 100.
  shards: 1
  args: []
  # Settings on top of config, such as a store URL with another credentials_file, or identity_file as for serve.
  config: {}
  envSecrets: []
  fileSecrets: []
  env: []
  serviceAccount:
    existing: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# A CronJob that runs repack. It writes and deletes in the store, with credentials of its own. Kubernetes 1.29 or later.
repack:
  enabled: false
  # Without this, a run only shows what it would do.
  # "yes": true
  # In UTC, such as "0 4 * * *". Without it, only "kubectl create job --from" starts a run.
  schedule: ""
  # How many pods share the partitions, up to 100.
  shards: 1
  # Such as [--topic, "orders.*"].
  args: []
  # Settings on top of config, whose compression, encrypt_to and topics apply. Encrypted topics need identity_file.
  config: {}
  envSecrets: []
  fileSecrets: []
  env: []
  serviceAccount:
    existing: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# A suspended CronJob that runs erase, with credentials like repack's. Only "kubectl create job --from" starts a run.
erase:
  enabled: false
  # Without this, a run only shows what it would do.
  # "yes": true
  topic: ""
  # A Secret whose item "keys" has the records' keys, one a line.
  keysSecret: ""
  # How many pods share the partitions, up to 100.
  shards: 1
  # Such as [--key-encoding, base64], or [--deleted-keys] in place of keysSecret.
  args: []
  # As for repack. Add brokers for --deleted-keys to take what the live topic no longer has, too.
  config: {}
  envSecrets: []
  fileSecrets: []
  env: []
  serviceAccount:
    existing: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# A copy of the archive in a second store: a CronJob (Kubernetes 1.29 or later), or with follow one long-running pod.
# It has credentials of its own, to read the first store and to write the second. It needs no secret key.
copy:
  enabled: false
  # The second store's URL. For keys other than the first store's, add credentials_file=/secrets/<name>/<key> to it.
  to: ""
  # How long the copy keeps what the first store has expired, such as 30d. The copy remembers it, and starts with 7d.
  expiryDelay: ""
  # Keep the copy current, and serve metrics at config.http.
  follow: false
  # With follow: how often a run starts. Without it, each minute.
  interval: ""
  # Without follow: in UTC, such as "0 5 * * *". Without it, only "kubectl create job --from" starts a run.
  schedule: ""
  # Without follow: how many pods share the partitions, up to 100.
  shards: 1
  # Such as [--topic, "orders.*"].
  args: []
  # Settings on top of config, such as a store URL with another credentials_file.
  config: {}
  envSecrets: []
  fileSecrets: []
  env: []
  serviceAccount:
    existing: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# For the Prometheus Operator.
monitoring:
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # What your Prometheus selects monitors and rules by.
  labels: {}
