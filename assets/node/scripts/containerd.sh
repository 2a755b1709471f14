# shellcheck shell=bash
# Changes only those of containerd's settings that Kubernetes cannot work with, and those that the config asks for.

containerd_config=/etc/containerd/config.toml
registry_folder=/etc/containerd/certs.d
# A link to the runtime that stackctl has given this host, if it has.
own_runtime=/opt/stackctl/runtime
containerd_unit=/etc/systemd/system/containerd.service
runtime_drop_in=$containerd_unit.d/92-stackctl-runtime.conf
unit_mark='# stackctl wrote this, and has the rest in a drop-in.'

# read_settings FILE: prints all the settings that the file amounts to.
read_settings() {
  local verb=dump
  # Up to 2.0.5, `dump` ignores what an older file says of the CRI plugin. Since then the two are the same.
  [[ $(containerd_version) == 1.* ]] || verb=migrate
  # containerd 1 lists the file among its own imports, from where it would override a changed copy.
  containerd --config "$1" config $verb | sed -E "/^imports/s#\"($1|$containerd_config)\"(, )?##g"
}

# The filters below read and print such settings, whose quotes differ between containerd 1 and 2.
enable_cri() {
  awk '
    /^ *disabled_plugins/ { inside = 1 }
    inside { gsub(/["\047](io\.containerd\.grpc\.v1\.)?cri["\047] *,? */, "") }
    /]/ { inside = 0 }
    { print }'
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

use_sandbox_image() { sed -E "s#^( *sandbox(_image)? = )[\"'].*#\\1\"$1\"#"; }

# Unless another folder was chosen. Some versions take their own default of two folders for one name.
use_registry_folder() {
  sed -E "/\\.registry\\]\$/,/config_path/s#(config_path = )[\"']($registry_folder:/etc/docker/certs.d)?[\"']#\\1\"$registry_folder\"#"
}

reads_registry_folder() { [[ $(sed -n '/\.registry\]$/,/config_path/p' <<<"$1") == *[\"\':]"$registry_folder"[\"\':/]* ]]; }

# without_logins HOST...
without_logins() {
  HOSTS="$*" awk '
    BEGIN { split(ENVIRON["HOSTS"], hosts, " ") }
    /^ *\[/ {
      table = $1
      gsub(/["\047]/, "", table)
      drops = 0
      for (i in hosts) if (index(table, ".registry.configs." hosts[i] ".auth]")) drops = 1
    }
    !drops { print }'
}

# with_logins SETTINGS: reads lines of a host, and its user and password in base64.
with_logins() {
  local table host login
  table=$(sed -n 's/^ *\[\(.*\.registry\)\]$/\1/p' <<<"$1" | sed -n 1p)
  printf '%s\n' "$1"
  while read -r host login; do
    [[ ! $host ]] || printf '[%s.configs."%s".auth]\nauth = "%s"\n' "$table" "$host" "$login"
  done
}

# Prints the settings that are needed, given the present ones.
needed_settings() {
  local settings=$1
  settings=$(use_systemd_cgroups <<<"$settings")
  # Our plugins go there, and every network but ours puts its own there.
  if [[ $NETWORK != bridge || -e $own_runtime ]]; then
    settings=$(use_standard_plugin_directory <<<"$settings")
  fi
  if [[ $SANDBOX_IMAGE ]]; then
    settings=$(use_sandbox_image "$SANDBOX_IMAGE" <<<"$settings")
  fi
  if [[ $HAS_REGISTRIES ]]; then
    settings=$(use_registry_folder <<<"$settings")
  fi
  settings=$(without_logins "$OLD_LOGIN_HOSTS" "$(cut -d ' ' -f 1 <<<"$LOGINS" | xargs)" <<<"$settings")
  with_logins "$settings" <<<"$LOGINS"
}

# Writes the needed settings beside the present ones, as config.toml.new, unless they amount to the same.
draft_settings() {
  local draft=$containerd_config.new present enabled drafted
  mkdir -p "${draft%/*}"
  (umask 077 && : >"$draft")
  present=$(read_settings "$containerd_config")
  enabled=$present
  # containerd 1 prints nothing of a plugin that is disabled, as Docker's package has it.
  if [[ $(enable_cri <<<"$present") != "$present" ]]; then
    enable_cri <"$containerd_config" >"$draft"
    enabled=$(read_settings "$draft")
  fi
  needed_settings "$enabled" >"$draft"
  drafted=$(read_settings "$draft")

  [[ $(enable_cri <<<"$drafted") == "$drafted" ]] || die "a file that $containerd_config imports disables the CRI plugin"
  [[ $drafted == *'SystemdCgroup = true'* ]] ||
    die "cannot turn on runc's systemd cgroups; set SystemdCgroup = true in $containerd_config, or in a file that it imports"
  if [[ $HAS_REGISTRIES ]]; then
    reads_registry_folder "$drafted" ||
      die "\`registry\` blocks need config_path = \"$registry_folder\" in $containerd_config, or in a file that it imports"
    # With both, the CRI plugin does not start.
    ! grep -qE '\.registry\.(mirrors\.|configs\..*\.tls\])' <<<"$drafted" ||
      die "$containerd_config has mirrors or TLS settings of its own; move them into \`registry\` blocks"
  fi
  # The order of imports varies from run to run.
  [[ $(grep -v ^imports <<<"$drafted") != "$(grep -v ^imports <<<"$present")" ]] || rm "$draft"
}

# The note outlives a run that stops between changing a file and restarting.
restart_later() { touch /var/lib/stackctl/restart-containerd; }

# Containers keep running meanwhile.
restart_if_noted() {
  [[ -e /var/lib/stackctl/restart-containerd ]] || return 0
  systemctl daemon-reload
  systemctl restart containerd.service
  rm /var/lib/stackctl/restart-containerd
}

# Each registry's folder is a link to ours, which tells it from the user's. containerd reads it for each pull.
link_registries() {
  local folder link
  for link in "$registry_folder"/*; do
    [[ -e $link || $(readlink "$link") != /etc/stackctl/* ]] || rm "$link"
  done
  for folder in /etc/stackctl/runtime/registries/*; do
    link=$registry_folder/${folder##*/}
    [[ -d $folder && $(readlink "$link") != "$folder" ]] || continue
    [[ ! -e $link ]] || die "$link has settings of its own; move them into the \`registry\` block"
    mkdir -p $registry_folder
    ln -s "$folder" "$link"
  done
}

# The proxy's address may hold a password, and anybody may read a unit.
use_proxy() {
  local wanted=/etc/stackctl/runtime/proxy.env used=/etc/stackctl/proxy.env
  local drop_in=/etc/systemd/system/containerd.service.d/91-stackctl-proxy.conf
  if [[ -e $wanted ]] && ! cmp -s $wanted $used; then
    restart_later
    mkdir -p "${drop_in%/*}"
    printf '[Service]\nEnvironmentFile=-%s\n' $used >$drop_in
    cp -p $wanted $used
  elif [[ ! -e $wanted && -e $drop_in ]]; then
    restart_later
    rm -f $used $drop_in
  fi
}

# Each file takes its place whole, and a program that runs keeps the old one.
put_in_place() {
  install -D -m 755 "$1" "$2.new"
  mv "$2.new" "$2"
}

# use_runtime NAME: unpacks what was downloaded for it. A containerd of the system's stays installed, and unused.
use_runtime() {
  local folder=/opt/stackctl/runtimes/$1 plugin
  mkdir -p "$folder/plugins"
  tar -xzf "$folder/cni-plugins" -C "$folder/plugins" --no-same-owner
  for plugin in "$folder"/plugins/*; do
    [[ ! -x $plugin ]] || put_in_place "$plugin" "/opt/cni/bin/${plugin##*/}"
  done
  rm -r "$folder/plugins"
  [[ -e $folder/containerd ]] || return 0

  tar -xzf "$folder/containerd" -C "$folder" --no-same-owner
  put_in_place "$folder/runc" "$folder/bin/runc"
  restart_later
  ln -sfn "$folder" $own_runtime
  hash -r
  systemctl -q unmask containerd.service
  systemctl cat containerd.service &>/dev/null ||
    printf '%s\n' "$unit_mark" '[Unit]' 'After=network.target dbus.service' '[Install]' 'WantedBy=multi-user.target' >$containerd_unit
  mkdir -p "${runtime_drop_in%/*}" /etc/profile.d
  # KillMode leaves the containers running when it restarts.
  cat >$runtime_drop_in <<EOF
[Service]
Type=notify
Environment=PATH=$own_runtime/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ExecStart=
ExecStart=$own_runtime/bin/containerd
Delegate=yes
KillMode=process
Restart=always
RestartSec=5
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity
OOMScoreAdjust=-999
EOF
  echo "PATH=$own_runtime/bin:\$PATH" >/etc/profile.d/stackctl-runtime.sh
  systemctl daemon-reload
}

# The system's containerd, if there is one, takes over again with the settings that it had.
remove_runtime() {
  [[ -e $runtime_drop_in ]] || return 0
  systemctl stop containerd.service
  if [[ -e $containerd_config.before-stackctl ]]; then
    mv $containerd_config $containerd_config.after-stackctl
    mv $containerd_config.before-stackctl $containerd_config
  fi
  if grep -qsxF "$unit_mark" $containerd_unit; then
    systemctl -q disable containerd.service
    rm $containerd_unit
  fi
  rm -f $runtime_drop_in /etc/profile.d/stackctl-runtime.sh $own_runtime
  hash -r
  systemctl daemon-reload
  ! has containerd || systemctl start containerd.service || true
}
