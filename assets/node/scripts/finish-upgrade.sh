# shellcheck shell=bash
remember configured "$CONFIGURED"
for folder in /opt/stackctl/v*; do
  [[ $folder == "/opt/stackctl/v$VERSION" ]] || rm -r "$folder"
done
# kubeadm leaves a whole copy of etcd's data each time.
rm -rf /etc/kubernetes/tmp/kubeadm-backup-etcd-*
