# Bring a lost cluster back on a new release "kafka" of Bitnami's chart. If its agents are sidecars, also set agent.enabled=false.
config:
  store: s3://archive/kafka
  brokers: kafka:9092

restore:
  enabled: true
  args: [--topic, "*", --adopt, --groups]
  brokers:
    # The pods' ordinals. With dedicated controllers, the brokers' pods are kafka-broker-{id}.
    - ids: [0, 1, 2]
      pod: kafka-controller-{id}
      volumes:
        - {claim: "data-kafka-controller-{id}", mountPath: /bitnami/kafka}
      logDirs: [/bitnami/kafka/data]
  podSecurityContext: {runAsUser: 1001, runAsGroup: 1001}
  config:
    client_config: /secrets/kafka-admin/client.properties
  envSecrets: [sediment-store]
  fileSecrets: [kafka-admin]
