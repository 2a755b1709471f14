# shellcheck shell=bash
# A file gets its name only once its checksum is right, so one that has its name can be trusted.

# accept FILE SHA256: checks FILE.partial, and makes it FILE.
accept() {
  local actual
  actual=$(sha256sum <"$1.partial")
  if [[ ${actual%% *} != "$2" ]]; then
    rm "$1.partial"
    die "${1##*/} has the SHA-256 checksum ${actual%% *}, but should have ${2:0:64}"
  fi
  chmod 755 "$1.partial"
  mv "$1.partial" "$1"
}

# Only for downloads: kubeadm would hand these on to the control plane's pods.
through_proxy() (
  # shellcheck source=/dev/null
  [[ ! -e /etc/stackctl/runtime/proxy.env ]] || { set -a && . /etc/stackctl/runtime/proxy.env; }
  "$@"
)

# The URL and CURL_CONFIG go on standard input, as they may hold a password.
fetch() {
  through_proxy curl --fail --silent --show-error --location --globoff --retry 4 --connect-timeout 30 --speed-limit 1000 \
    --speed-time 120 --config - "${@:2}" <<<"url = \"$1\""$'\n'"${CURL_CONFIG-}" || die "cannot download ${1##*/}"
}
