# shellcheck shell=bash
# Undoes joining and preparing. containerd's images stay, and so do etcd's snapshots if the whole cluster goes.

remove_registries_and_proxy() {
  local hosts config=/etc/containerd/config.toml
  rm -rf /etc/stackctl/runtime
  link_registries
  use_proxy
  hosts=$(recall login-hosts)
  if [[ ${hosts// /} ]]; then
    restart_later
    (umask 077 && without_logins "$hosts" <$config >$config.new)
    mv $config.new $config
  fi
  restart_if_noted
}

for unit in stackctl-{keepalived.service,approve.timer,bridge.timer,snapshot.timer} kubelet.service; do
  [[ ! -e /etc/systemd/system/$unit ]] || systemctl -q disable --now "$unit"
done
rm -f /etc/kubernetes/manifests/stackctl-*.yaml /etc/stackctl/*.digest
if [[ -e /etc/stackctl/phase && $(</etc/stackctl/phase) != prepared ]]; then
  # Rook's monitors do not start on what those of another cluster have left.
  leave_cluster /var/lib/rook
fi
rm -f /etc/stackctl/prepared /etc/systemd/system/{kubelet.service,stackctl-{approve,bridge,keepalived,snapshot}.{service,timer}} \
  /etc/modules-load.d/stackctl.conf /etc/sysctl.d/90-stackctl.conf /etc/profile.d/stackctl.sh
remove_registries_and_proxy
remove_runtime
systemctl daemon-reload
# They hold the keys of a cluster that still uses them. Only what has a name that we give.
[[ ! $CLUSTER_LIVES_ON ]] || rm -rf /var/backups/stackctl/{daily/2???????T??????Z.tar.gz,2???????T??????Z,replaced-2???????T??????Z-???}
rm -rf /opt/stackctl /var/lib/stackctl/restore /etc/stackctl
