# Add to another example: merge small entries each night, with 4 pods. Agents cannot merge encrypted ones.
repack:
  enabled: true
  "yes": true
  schedule: "0 4 * * *"
  shards: 4
  envSecrets: [sediment-store]
  fileSecrets: [sediment-keys]
  config:
    identity_file: /secrets/sediment-keys/team.key
  # Nodes that have no agent, since an agent may be able to read the volumes of its node's pods.
  nodeSelector: {pool: readers}
