# Add to another example: bring a lost cluster back on a new Strimzi cluster, whose three brokers have two JBOD volumes each.
restore:
  enabled: true
  args: [--topic, "*", --adopt, --groups]
  brokers:
    - ids: [0, 1, 2]
      pod: my-cluster-brokers-{id}
      volumes:
        - {claim: "data-0-my-cluster-brokers-{id}", mountPath: /var/lib/kafka/data-0}
        - {claim: "data-1-my-cluster-brokers-{id}", mountPath: /var/lib/kafka/data-1}
      logDirs:
        - /var/lib/kafka/data-0/kafka-log{id}
        - /var/lib/kafka/data-1/kafka-log{id}
