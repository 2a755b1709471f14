# shellcheck shell=bash
# Comes before every script that changes a host. Such a script runs to its end even if stackctl goes away, as
# kubeadm must not be cut short, and the next one waits for it.
mkdir -p /etc/stackctl /var/lib/stackctl
export HOME=/var/lib/stackctl # for kubectl's cache
exec 9>/var/lib/stackctl/step.lock
flock 9
(umask 077 && date -u "+== %FT%TZ $SCRIPT" >>/var/log/stackctl.log)
exec > >(tee -p -a /var/log/stackctl.log 9>&-) 2>&1

# The files come as an archive, after the inputs.
receive_files() { tar -xmf - -C / --no-same-owner; }

# remember NAME VALUE: notes how far this host has come, for the next look at it.
remember() {
  printf '%s' "$2" >"/etc/stackctl/$1.new"
  sync "/etc/stackctl/$1.new"
  mv "/etc/stackctl/$1.new" "/etc/stackctl/$1"
}

receive_kubeadm_files() {
  rm -rf /etc/stackctl/patches
  mkdir /etc/stackctl/patches
  receive_files
}

use_programs() { ln -sfn "v$VERSION" /opt/stackctl/bin; }

# With no kubeconfig, kubeadm does not wait for an API that may be gone. The caller sees to etcd's membership.
undo_kubeadm() {
  local data=
  [[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || data=$(etcd_data_directory)
  kubeadm reset --force --cleanup-tmp-dir --skip-phases remove-etcd-member --kubeconfig /dev/null \
    --cri-socket unix:///run/containerd/containerd.sock
  if [[ $ROLE == controller ]]; then
    rm -rf "${data:-/var/lib/etcd}/member"
  fi
}

# A host that never finished joining has run nothing of the user's, so it can start again from nothing.
begin_joining() {
  use_programs
  [[ $(</etc/stackctl/phase) != joining ]] || undo_kubeadm
  remember phase joining
}

finish_joining() {
  [[ $ROLE != controller ]] || systemctl -q enable --now stackctl-approve.timer
  remember configured "$CONFIGURED"
  remember phase joined
}
