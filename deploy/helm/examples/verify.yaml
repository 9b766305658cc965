# Add to another example: check every object's size each night, and read every byte once in 20 nights, with 4 pods.
verify:
  enabled: true
  schedule: "0 3 * * *"
  sample: 5%
  samplePeriod: 1d
  shards: 4
  serviceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/sediment-reader
