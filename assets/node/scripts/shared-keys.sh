# shellcheck shell=bash
# Prints the keys that all controllers share, for one that is about to join.
printf '\0'
tar -cf - -C /etc/kubernetes/pki ca.{crt,key} front-proxy-ca.{crt,key} etcd/ca.{crt,key} sa.{key,pub} encryption.yaml |
  base64 -w 0
printf '\0'
