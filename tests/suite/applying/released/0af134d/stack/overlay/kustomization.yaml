resources: [secret.yaml, workload.yaml]
configMapGenerator:
  - {name: overlay, literals: [kept=yes], options: {disableNameSuffixHash: true}}
  - {name: hashed, literals: [size=small]}
