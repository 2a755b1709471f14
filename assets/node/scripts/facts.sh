# shellcheck shell=bash
# Says what this host is and how far it has come. It changes nothing.

fact() { printf '\0%s=%s' "$1" "$2"; }

file_fact() { [[ ! -f $2 ]] || fact "$1" "$(<"$2")"; }

shortcomings() {
  has tar || echo "it has no tar"
  # kubeadm's pods mount the host's folders with no labels.
  ! grep -qs 1 /sys/fs/selinux/enforce || echo "SELinux is enforcing, and must be permissive"
}

system_facts() {
  # shellcheck source=/dev/null
  fact system "$(. /etc/os-release && echo "$ID")"
  fact architecture "$(uname -m)"
  fact processors "$(nproc)"
  fact memory_kilobytes "$(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo)"
  file_fact boot_id /proc/sys/kernel/random/boot_id
  [[ ! -d /run/systemd/system ]] || fact systemd yes
  ! has containerd || fact containerd "$(containerd_version)"
  [[ ! -x /opt/cni/bin/bridge && ! -x /usr/lib/cni/bridge ]] || fact cni_plugins yes
  fact shortcomings "$(shortcomings)"
  has ip || return 0
  fact interfaces "$(ip -4 -o address show scope global | awk '{ print $2 "=" $4 }')"
  fact addresses "$(ip -4 -o address show scope global | awk '{ sub("/.*", "", $4); print $4 }')"
  fact listening "$(ss -Hltn | awk '{ sub(".*:", "", $4); print $4 }')"
  # This only looks in the routing table.
  fact default_address "$(ip -4 -o route get 203.0.113.1 2>/dev/null | sed -n 's/.* src \([0-9.]*\).*/\1/p')"
}

kubernetes_facts() {
  local path found=() versions=()
  for path in /etc/kubernetes/{kubelet.conf,manifests/{etcd,kube-{apiserver,controller-manager,scheduler}}.yaml,pki/ca.crt} \
    /var/lib/etcd/member /var/lib/rancher/{k3s,rke2} /var/lib/k0s /usr/lib/systemd/system/kubelet.service; do
    [[ ! -e $path ]] || found+=("$path")
  done
  [[ -e /etc/stackctl/identity.json || ! -e /etc/systemd/system/kubelet.service ]] || found+=(/etc/systemd/system/kubelet.service)
  fact traces "${found[*]}"
  for path in /opt/stackctl/v*; do
    [[ ! -x $path/kubeadm || ! -x $path/kubelet || ! -x $path/kubectl ]] || versions+=("${path##*/v}")
  done
  fact programs "${versions[*]}"
  for path in identity.json phase prepared configured routed restoring cluster.json container-runtime; do
    file_fact "$path" "/etc/stackctl/$path"
  done
  for path in /etc/stackctl/*.digest; do
    file_fact "${path##*/}" "$path"
  done
  file_fact authority /etc/kubernetes/pki/ca.crt
  [[ ! -e /var/lib/kubelet/pki/kubelet-server-current.pem ]] || fact serving_certificate yes
}

controller_facts() {
  local path
  fact api_version "$(api_version)"
  fact last_snapshot "$(daily_snapshots | sed -n '$s|.*/||p')"
  file_fact kubeconfig /etc/kubernetes/admin.conf
  for path in /etc/kubernetes/pki/{,etcd/}*.crt; do
    file_fact "certificate ${path#/etc/kubernetes/pki/}" "$path"
  done
  for path in /etc/kubernetes/{admin,controller-manager,scheduler}.conf; do
    fact "certificate ${path##*/}" "$(sed -n 's/^ *client-certificate-data: //p' "$path" | base64 -d)"
  done
  # A busy server fails this check now and then.
  ! (await 5 "the API server" api_is_ready 2>/dev/null) || fact api_ready yes
  ! etcd_is_healthy || fact etcd_healthy yes
  fact etcd_members "$(ask_etcd v3/cluster/member/list --data '{}')"
}

# A step that outlived an interrupted run may be about to change the answers.
if [[ $AWAIT_STEP && -e /var/lib/stackctl/step.lock ]]; then
  flock /var/lib/stackctl/step.lock true
fi
system_facts
kubernetes_facts
if [[ -e /etc/stackctl/identity.json && -e /etc/kubernetes/admin.conf ]]; then
  controller_facts
fi
fact clock "$(date +%s)"
fact end yes
