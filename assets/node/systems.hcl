# All that differs between the systems that hosts may run.
#
#   ids          as `ID` in /etc/os-release
#   packages     by the program that they bring. Only those that a host needs and lacks are installed
#   has_runtime  it brings a containerd, and keeps that current by itself

system "debian" {
  ids     = ["debian", "ubuntu"]
  refresh = "apt-get -qq update"
  install = "apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends"
  packages = {
    curl       = "curl ca-certificates"
    iptables   = "iptables"
    keepalived = "keepalived"
    openssl    = "openssl"
  }
}

system "rhel" {
  ids     = ["rhel", "almalinux", "centos", "rocky"]
  refresh = "dnf -q makecache"
  install = "dnf -qy install --setopt=install_weak_deps=False"
  packages = {
    curl       = "curl ca-certificates"
    iptables   = "iptables-nft"
    keepalived = "keepalived"
    openssl    = "openssl"
  }
}

system "flatcar" {
  ids         = ["flatcar"]
  has_runtime = true
}
