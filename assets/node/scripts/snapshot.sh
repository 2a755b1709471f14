# shellcheck shell=bash
# Saves etcd, with the keys without which its contents cannot be read.
keys=/etc/kubernetes/pki/etcd
folder=/var/backups/stackctl/$(date -u +%Y%m%dT%H%M%SZ)
# The data directory is the one place that etcd's container can write to and we can read.
snapshot=$(etcd_data_directory)/stackctl-snapshot.db
container=$(container_of etcd)
[[ $container ]] || die "etcd does not run here"

ctr -n k8s.io tasks exec --exec-id "stackctl-$$" "$container" etcdctl --endpoints https://127.0.0.1:2379 \
  --cacert $keys/ca.crt --cert $keys/healthcheck-client.crt --key $keys/healthcheck-client.key \
  --dial-timeout 1m snapshot save "$snapshot" </dev/null
umask 077
mkdir -p "$folder"
mv "$snapshot" "$folder/etcd.db"
cp -a /etc/kubernetes/pki "$folder"
echo "saved in $folder"
