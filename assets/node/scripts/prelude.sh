# shellcheck shell=bash
# Comes before every script. Names in capitals are inputs, which arrive on standard input as NUL-terminated
# names and values, so they are never parsed as shell and never show in a process list.
set -euo pipefail
umask 022
export LC_ALL=C PATH=/opt/stackctl/bin:/opt/stackctl/runtime/bin:$PATH:/usr/sbin:/sbin:/opt/bin

while IFS= read -rd '' input && [[ $input ]]; do
  IFS= read -rd '' "${input?}"
done

die() {
  echo "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# await SECONDS WHAT COMMAND...
await() {
  local deadline=$((SECONDS + $1))
  until "${@:3}"; do
    ((SECONDS < deadline)) || die "waited $1 seconds for $2"
    sleep 2
  done
}

ask() { curl --silent --noproxy '*' --max-time 15 "$@"; }

# A server that refuses anonymous requests has at least started.
api_is_ready() {
  local status
  status=$(ask --cacert /etc/kubernetes/pki/ca.crt --output /dev/null --write-out '%{http_code}' \
    https://127.0.0.1:6443/readyz) && [[ $status == 200 || $status == 401 ]]
}

ask_etcd() {
  local keys=/etc/kubernetes/pki/etcd
  ask --fail --cacert $keys/ca.crt --cert $keys/healthcheck-client.crt --key $keys/healthcheck-client.key \
    "https://127.0.0.1:2379/$1" "${@:2}"
}

etcd_is_healthy() { [[ $(ask_etcd health) == *'"health":"true"'* ]]; }

etcd_data_directory() { sed -n 's/^ *- --data-dir=//p' /etc/kubernetes/manifests/etcd.yaml; }

# Prints the id of the running container of a control plane component, if there is one.
container_of() {
  local filter="labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system"
  comm -12 <(ctr -n k8s.io containers list -q "$filter" | sort) \
    <(ctr -n k8s.io tasks list | awk '$3 == "RUNNING" { print $1 }' | sort)
}

# What the API server's manifest says.
api_version() { sed -n 's/^ *image: .*:v//p' /etc/kubernetes/manifests/kube-apiserver.yaml; }

containerd_version() { containerd --version | awk '{ sub("^v", "", $3); print $3 }'; }

# Oldest first. Only files with a name that we give.
daily_snapshots() { compgen -G '/var/backups/stackctl/daily/2???????T??????Z.tar.gz' | sort || true; }
