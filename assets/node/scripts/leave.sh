# shellcheck shell=bash

remove_network() {
  local link tables
  [[ ! -e /etc/systemd/system/stackctl-bridge.timer ]] || systemctl -q disable --now stackctl-bridge.timer
  rm -f /etc/stackctl/routed
  rm -f /etc/cni/net.d/{10-stackctl.conflist,10-calico.conflist,calico-kubeconfig,05-cilium.conflist,10-flannel.conflist}
  rm -rf /var/lib/cni/networks/{stackctl,cbr0}
  for link in stackctl0 cni0 flannel.1 vxlan.calico cilium_host cilium_vxlan; do
    [[ ! -e /sys/class/net/$link ]] || ip link delete $link
  done
  ip route flush proto 177
  for tables in iptables ip6tables; do
    ! has $tables-save || $tables-save | { grep -vE 'KUBE-|CNI-|CILIUM|FLANNEL|cali[-:]|stackctl' || true; } | $tables-restore
  done
}

# leave_cluster [FOLDER...]: undoes joining, empties these once no pod uses them, and leaves the host prepared.
# shellcheck disable=SC2120
leave_cluster() {
  # From here on the host is no member, whether or not this script ends.
  remember phase joining
  undo_kubeadm
  remove_network
  for folder; do
    [[ ! -d $folder ]] || find "$folder/" -xdev -mindepth 1 -delete
  done
  remember phase prepared
}
