# shellcheck shell=bash
# Changes only those of containerd's settings that Kubernetes cannot work with.

containerd_config=/etc/containerd/config.toml

# The filters below read and print `containerd config dump`, whose quotes differ between containerd 1 and 2.
enable_cri() {
  sed -E "/^disabled_plugins/s/[\"'](io\\.containerd\\.grpc\\.v1\\.)?cri[\"'](, )?//"
}

use_systemd_cgroups() {
  awk '
    function leave() { if (inside && !seen) print "SystemdCgroup = true"; inside = 0 }
    /^ *\[/ { leave(); inside = /runtimes\.runc\.options\]/ }
    inside && $1 == "SystemdCgroup" { sub("false", "true"); seen = 1 }
    { print }
    END { leave() }'
}

plugin_directory() {
  sed -nE "s/^ *bin_dirs? = \\[?[\"'](\\/[^\"']*).*/\\1/p" | sed -n 1p
}

use_standard_plugin_directory() {
  sed -E "/^ *bin_dirs? = /{/[\"']\\/opt\\/cni\\/bin\\/?[\"']/!s|([\"'])/[^\"']*|\\1/opt/cni/bin|}"
}

# A sandbox image from any but Kubernetes' own registry was someone's choice.
use_private_sandbox_image() {
  IMAGE=$1 awk '
    /^ *sandbox(_image)? = .(registry\.k8s\.io|k8s\.gcr\.io)\// { print $1 " = \"" ENVIRON["IMAGE"] "\""; next }
    { print }'
}

# Prints the settings that Kubernetes needs, given the present ones.
needed_settings() {
  local settings=$1
  settings=$(enable_cri <<<"$settings" | use_systemd_cgroups)
  # Every network but ours installs its plugin in the standard place.
  if [[ $NETWORK != bridge ]]; then
    settings=$(use_standard_plugin_directory <<<"$settings")
  fi
  if [[ $SANDBOX_IMAGE ]]; then
    settings=$(use_private_sandbox_image "$SANDBOX_IMAGE" <<<"$settings")
  fi
  printf '%s\n' "$settings"
}

# Flatcar's unit reads a file under /usr, which cannot be changed.
read_config_from_etc() {
  [[ -e $containerd_config ]] || install -D -m 644 /usr/share/containerd/config.toml $containerd_config
  mkdir -p /etc/systemd/system/containerd.service.d
  printf '[Service]\nExecStart=\nExecStart=/usr/bin/containerd --config %s\n' $containerd_config \
    >/etc/systemd/system/containerd.service.d/90-stackctl.conf
  systemctl daemon-reload
}

configure_containerd() {
  local packaged_plugins=$1 present needed directory source plugin
  [[ $SYSTEM != flatcar ]] || read_config_from_etc
  present=$(containerd config dump)
  needed=$(needed_settings "$present")
  grep -q 'SystemdCgroup = true' <<<"$needed" ||
    die "cannot find runc's options in containerd's settings; set SystemdCgroup = true in $containerd_config"

  directory=$(plugin_directory <<<"$needed")
  mkdir -p "${directory:=/opt/cni/bin}"
  for source in /opt/cni/bin "$packaged_plugins"; do
    for plugin in bridge host-local loopback portmap; do
      [[ -e $directory/$plugin || ! -e $source/$plugin ]] || cp "$source/$plugin" "$directory"
    done
  done

  # The note outlives a run that stops between writing the file and restarting.
  if [[ $needed != "$present" ]]; then
    echo "changing containerd's settings"
    touch /var/lib/stackctl/restart-containerd
    mkdir -p /etc/containerd
    [[ ! -e $containerd_config || -e $containerd_config.before-stackctl ]] ||
      cp -p $containerd_config $containerd_config.before-stackctl
    (umask 077 && printf '%s\n' "$needed" >$containerd_config.new)
    mv $containerd_config.new $containerd_config
    [[ $(containerd config dump) == *'SystemdCgroup = true'* ]] ||
      die "a file that $containerd_config imports overrides SystemdCgroup; set it to true there"
  fi
  systemctl -q enable --now containerd.service
  if [[ -e /var/lib/stackctl/restart-containerd ]]; then
    systemctl restart containerd.service
    rm /var/lib/stackctl/restart-containerd
  fi
}
