# shellcheck shell=bash
# Sets containerd up, once kubeadm is there to name its pause image. It is the last part of preparing a host.
# RUNTIME names a new one to use, on a host that is drained or is no node yet.

# Flatcar's unit reads a file under /usr, which cannot be changed.
read_config_from_etc() {
  [[ -e $config ]] || install -D -m 644 /usr/share/containerd/config.toml $config
  mkdir -p /etc/systemd/system/containerd.service.d
  printf '[Service]\nExecStart=\nExecStart=/usr/bin/containerd --config %s\n' $config \
    >/etc/systemd/system/containerd.service.d/90-stackctl.conf
  systemctl daemon-reload
}

# Debian and Ubuntu keep them in /usr/lib/cni.
copy_plugins() {
  local directory source plugin
  directory=$(read_settings $config | plugin_directory)
  mkdir -p "${directory:=/opt/cni/bin}"
  for source in /opt/cni/bin /usr/lib/cni; do
    for plugin in bridge host-local loopback portmap; do
      [[ -e $directory/$plugin || ! -e $source/$plugin ]] || cp "$source/$plugin" "$directory"
    done
  done
}

config=/etc/containerd/config.toml
[[ $SYSTEM != flatcar ]] || read_config_from_etc
[[ ! $RUNTIME ]] || use_runtime "$RUNTIME"

# With no repository now or before, the image stays as it is.
export SANDBOX_IMAGE=
if [[ $IMAGE_REPOSITORY || $(recall image-repository) ]]; then
  SANDBOX_IMAGE=$("/opt/stackctl/v$VERSION/kubeadm" config images list --kubernetes-version "v$VERSION" \
    --image-repository "${IMAGE_REPOSITORY:-registry.k8s.io}" | grep /pause:)
fi
OLD_LOGIN_HOSTS=$(recall login-hosts)
login_hosts=$(cut -d ' ' -f 1 <<<"$LOGINS" | xargs)

link_registries
use_proxy
draft_settings
if [[ -e $config.new ]]; then
  echo "changing containerd's settings"
  restart_later
  remember login-hosts "$OLD_LOGIN_HOSTS $login_hosts"
  touch $config
  [[ -e $config.before-stackctl ]] || without_logins "$OLD_LOGIN_HOSTS" <$config |
    (umask 077 && cat >$config.before-stackctl)
  mv $config.new $config
fi
copy_plugins
systemctl -q enable --now containerd.service
restart_if_noted
remember login-hosts "$login_hosts"
remember image-repository "$IMAGE_REPOSITORY"
remember prepared "$PREPARED"
if [[ $RUNTIME ]]; then
  remember container-runtime "$RUNTIME"
  rm -f "/opt/stackctl/runtimes/$RUNTIME"/{containerd,runc,cni-plugins}
  for folder in /opt/stackctl/runtimes/*; do
    [[ $folder == "$(readlink "${own_runtime:?}")" ]] || rm -r "$folder"
  done
fi
