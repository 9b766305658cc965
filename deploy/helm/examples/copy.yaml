# Add to another example: copy the archive to a second store each night, with 4 pods.
copy:
  enabled: true
  to: s3://archive-copy/kafka?region=eu-central-1&credentials_file=/secrets/sediment-copy/credentials
  expiryDelay: 7d
  schedule: "0 5 * * *"
  shards: 4
  envSecrets: [sediment-store] # for the first store
  fileSecrets: [sediment-copy] # for the second
