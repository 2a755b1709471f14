# shellcheck shell=bash
# Makes a host fit to run a kubelet. Running it again on a live node disturbs no pod.

# Each line of PACKAGES has a program, and the packages that bring it.
# shellcheck disable=SC2086,SC2153
install_packages() {
  local missing='' program packages
  while read -r program packages; do
    [[ ! $program ]] || has "$program" || missing+=" $packages"
  done <<<"$PACKAGES"
  [[ $missing ]] || return 0
  echo "installing$missing"
  export DEBIAN_FRONTEND=noninteractive
  await 300 "the package lists" through_proxy $REFRESH
  through_proxy $INSTALL $missing
}

# A cloud's first boot may still be installing packages.
! has cloud-init || cloud-init status --wait >/dev/null || true

rm -rf /etc/stackctl/runtime
receive_files
[[ -e /etc/stackctl/phase ]] || remember phase prepared
install_packages
# It would reboot a node without draining it.
[[ $SYSTEM != flatcar ]] || systemctl -q mask --now locksmithd.service
modprobe -a overlay br_netfilter
sysctl -q -p /etc/sysctl.d/90-stackctl.conf
swapoff -a
systemctl daemon-reload
systemctl -q enable kubelet.service
