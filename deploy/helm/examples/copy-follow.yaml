# Add to another example: keep a copy of the archive current in a second region, with one pod that has metrics.
copy:
  enabled: true
  to: s3://archive-copy/kafka?region=eu-central-1&credentials_file=/secrets/sediment-copy/credentials
  expiryDelay: 7d
  follow: true
  envSecrets: [sediment-store] # for the first store
  fileSecrets: [sediment-copy] # for the second
