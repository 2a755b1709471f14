# shellcheck shell=bash
use_programs
systemctl restart kubelet.service
await 300 "the kubelet to be healthy; see journalctl -u kubelet" ask --fail --output /dev/null http://127.0.0.1:10248/healthz
if [[ $ROLE == controller ]]; then
  await 600 "etcd to be healthy" etcd_is_healthy
  await 600 "the API server to be ready" api_is_ready
fi
