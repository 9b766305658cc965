# Sediment's settings: /usr/share/doc/sediment/settings.md has them all.
# Credentials for the store go in /etc/sediment/environment.

# Required: where the archive is, and how long it keeps data (topic, forever or a duration).
#store: s3://archive/kafka
#retention: 90d

# Have the brokers delete older segments, once those are archived. It needs Delete on the topics: see retention.md.
#local_retention: 6h

# Compress and encrypt new entries: see encryption.md. The agent needs only public keys, so keep secret ones off this host.
#compression: zstd
#encrypt_to: [age1..., awskms://alias/NAME]

# The broker's own file, which gives the log directories and the address. Or set log_dir and brokers.
broker_config: /etc/kafka/server.properties

# TLS and SASL, in the format that Kafka's tools take.
#client_config: /etc/sediment/client.properties

# Metrics, health and the status page. Use ":9308" for a Prometheus on another machine.
http: 127.0.0.1:9308
