# Add to another example: prepare an erasure of some keys, with 4 pods. docs/kubernetes.md says how to start it.
erase:
  enabled: true
  topic: profiles
  keysSecret: sediment-erase-keys
  shards: 4
  envSecrets: [sediment-store]
