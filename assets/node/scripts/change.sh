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
  (umask 077 && printf '%s' "$2" >"/etc/stackctl/$1.new")
  sync "/etc/stackctl/$1.new"
  mv "/etc/stackctl/$1.new" "/etc/stackctl/$1"
}

recall() { [[ ! -e /etc/stackctl/$1 ]] || cat "/etc/stackctl/$1"; }

receive_kubeadm_files() {
  rm -rf /etc/stackctl/patches
  mkdir /etc/stackctl/patches
  receive_files
}

use_programs() { ln -sfn "v$VERSION" /opt/stackctl/bin; }

# install_static_pods KUBECONFIG: the name stands in for admin.conf, where a pod mounts that from the host.
install_static_pods() {
  local manifests=/etc/kubernetes/manifests file
  mkdir -p $manifests
  for file in "$manifests"/stackctl-*.yaml; do
    [[ -e /etc/stackctl/static-pods/${file##*/} ]] || rm -f "$file"
  done
  for file in /etc/stackctl/static-pods/*.yaml; do
    [[ -e $file ]] || continue
    # The kubelet skips names that start with a dot.
    (umask 077 && sed -E "s#(path\"?: *[\"']?/etc/kubernetes/)admin\\.conf#\\1$1#" "$file" >$manifests/.new)
    mv $manifests/.new "$manifests/${file##*/}"
  done
}

children_of() { grep -lsE "^PPid:\s+$1\$" /proc/[0-9]*/status | cut -d / -f 3 || true; }

# kubeadm removes the pods that containerd lists, and so misses one that was being made as the kubelet stopped.
# Docker's shims have another namespace.
end_leftover_pods() {
  local process children tries
  local ours='^[^ ]*containerd-shim[^ ]* -namespace k8s\.io .*-address /run/containerd/containerd\.sock '
  for process in /proc/[0-9]*; do
    [[ $(tr '\0' ' ' 2>/dev/null <"$process/cmdline") =~ $ours ]] || continue
    # The shim goes last, since it adopts what its children leave behind.
    for ((tries = 0; tries < 50; tries++)); do
      mapfile -t children < <(children_of "${process#/proc/}")
      ((${#children[@]})) || break
      kill -KILL "${children[@]}" 2>/dev/null || true
      sleep 0.1
    done
    kill -KILL "${process#/proc/}" 2>/dev/null || true
  done
}

# With no kubeconfig, kubeadm does not wait for an API that may be gone. The caller sees to etcd's membership.
undo_kubeadm() {
  local data='' manifests=/etc/kubernetes/manifests aside=/var/lib/stackctl/manifests
  [[ ! -e $manifests/etcd.yaml ]] || data=$(etcd_data_directory)
  # kubeadm empties the folder, which may hold static pods of the user's.
  mkdir -p $manifests $aside
  find $manifests -mindepth 1 -maxdepth 1 ! -name etcd.yaml ! -name kube-apiserver.yaml \
    ! -name kube-controller-manager.yaml ! -name kube-scheduler.yaml -exec mv -t $aside {} +
  kubeadm reset --force --cleanup-tmp-dir --skip-phases remove-etcd-member --kubeconfig /dev/null \
    --cri-socket unix:///run/containerd/containerd.sock
  end_leftover_pods
  find $aside -mindepth 1 -maxdepth 1 -exec mv -t $manifests {} +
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

# start_cluster FLAG...: admin.conf has no rights until kubeadm has reached the API, for which it may need a pod
# such as kube-vip.
start_cluster() {
  install_static_pods super-admin.conf
  kubeadm init --config /etc/stackctl/kubeadm.yaml --skip-token-print "$@"
  install_static_pods admin.conf
}

finish_joining() {
  [[ $ROLE != controller ]] || systemctl -q enable --now stackctl-approve.timer
  remember configured "$CONFIGURED"
  remember phase joined
  rm -f /etc/stackctl/restoring
}
