# shellcheck shell=bash
# Brings this node's control plane and kubelet settings to those of the cluster, at the same or a newer version.
receive_kubeadm_files
kubeadm=/opt/stackctl/v$VERSION/kubeadm

# An upgrade keeps the names that the old certificate had, so new ones need a new certificate.
reissue_api_certificate() {
  local certificate=/etc/kubernetes/pki/apiserver status=0 kind
  for kind in crt key; do
    [[ ! -e $certificate.$kind ]] || mv $certificate.$kind $certificate.$kind.old
  done
  "$kubeadm" init phase certs apiserver --config /etc/stackctl/kubeadm.yaml || status=$?
  for kind in crt key; do
    if ((status == 0)); then rm $certificate.$kind.old; else mv $certificate.$kind.old $certificate.$kind; fi
  done
  return $status
}

if [[ $ROLE == controller && $SETTINGS_CHANGED ]]; then
  reissue_api_certificate
fi
if [[ $LEADS ]]; then
  "$kubeadm" upgrade apply --config /etc/stackctl/upgrade.yaml <<<yes
else
  "$kubeadm" upgrade node --config /etc/stackctl/upgrade.yaml
fi
