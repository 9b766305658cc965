# Add to another example: compress and encrypt, and give the secret key to the readers alone.
config:
  compression: zstd
  # The public keys that age-keygen printed. Give a second, whose secret key you keep offline.
  encrypt_to: [age1team..., age1escrow...]

serve:
  fileSecrets: [sediment-tls, sediment-keys]
  config:
    identity_file: /secrets/sediment-keys/team.key
  # Nodes that have no agent, since an agent may be able to read the volumes of its node's pods.
  nodeSelector: {pool: readers}

verify:
  fileSecrets: [sediment-keys]
  config:
    identity_file: /secrets/sediment-keys/team.key
  nodeSelector: {pool: readers}
