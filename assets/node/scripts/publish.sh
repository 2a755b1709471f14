# shellcheck shell=bash
# Stores changed settings in the cluster, from where kubeadm reads them on each node.
receive_kubeadm_files
config=/etc/stackctl/kubeadm.yaml
export KUBECONFIG=/etc/kubernetes/admin.conf
kubeadm config validate --config $config

# Should the run stop here and the config be changed back, this host still counts as out of date.
remember configured "$CONFIGURED"
kubeadm init phase upload-config all --config $config

if [[ $(kubectl -n kube-system get daemonset kube-proxy --ignore-not-found -o name) ]]; then
  kubeadm init phase addon kube-proxy --config $config
  # kube-proxy reads its settings only as it starts.
  kubectl -n kube-system rollout restart daemonset kube-proxy
fi
