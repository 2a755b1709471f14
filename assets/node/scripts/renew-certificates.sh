# shellcheck shell=bash
# Renews this controller's certificates. It needs no API, so it works after they have expired.

has_stopped() { [[ $(container_of "$1") != "$2" ]]; }

has_restarted() { [[ $(container_of "$1") ]] && has_stopped "$1" "$2"; }

# The kubelet starts a container again that has ended, so a run that stops here leaves nothing to repair.
restart() {
  local container
  container=$(container_of "$1")
  echo "restarting $1"
  if [[ $container ]]; then
    ctr -n k8s.io tasks kill --signal SIGTERM "$container"
    (await 30 "$1 to stop" has_stopped "$1" "$container") || ctr -n k8s.io tasks kill --signal SIGKILL "$container" || true
  fi
  await 600 "$1 to start" has_restarted "$1" "$container"
}

kubeadm certs renew all --config /etc/stackctl/kubeadm.yaml --kubeconfig /dev/null
# etcd reads its certificates for each new connection, so it keeps running and keeps its quorum.
restart kube-apiserver
if [[ $AWAIT_API ]]; then
  await 600 "the API server to be ready" api_is_ready
fi
restart kube-controller-manager
restart kube-scheduler
