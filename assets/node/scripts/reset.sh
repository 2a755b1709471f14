# shellcheck shell=bash
# Undoes joining and preparing. containerd, its images and etcd's snapshots stay.

remove_network() {
  local link tables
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

for unit in stackctl-approve.timer stackctl-bridge.timer kubelet.service; do
  [[ ! -e /etc/systemd/system/$unit ]] || systemctl -q disable --now $unit
done
if [[ -e /etc/stackctl/phase && $(</etc/stackctl/phase) != prepared ]]; then
  # From here on the host is no member, whether or not this script ends.
  remember phase joining
  undo_kubeadm
  remove_network
  remember phase prepared
fi
rm -f /etc/stackctl/prepared /etc/systemd/system/{kubelet.service,stackctl-{approve,bridge}.{service,timer}} \
  /etc/modules-load.d/stackctl.conf /etc/sysctl.d/90-stackctl.conf /etc/profile.d/stackctl.sh
systemctl daemon-reload
rm -rf /opt/stackctl /etc/stackctl
