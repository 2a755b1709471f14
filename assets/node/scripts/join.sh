# shellcheck shell=bash
receive_kubeadm_files
trap 'rm -f /etc/stackctl/join.yaml' EXIT
begin_joining
if [[ $ROLE == controller ]]; then
  mkdir -p /etc/kubernetes/pki
  printf '%s' "$SHARED_KEYS" | base64 -d | tar -xmf - -C /etc/kubernetes/pki
fi
kubeadm join --config /etc/stackctl/join.yaml
if [[ $ROLE == controller ]]; then
  await 600 "etcd to be healthy" etcd_is_healthy
  await 600 "the API server to be ready" api_is_ready
fi
finish_joining
