# The programs that stackctl runs. `accepts` says which versions on PATH are used as they are;
# `package` and `version` say what is installed from conda-forge otherwise.

tool "tofu" {
  package           = "opentofu"
  version           = "1.11.5"
  accepts           = ">= 1.10, < 2"
  version_arguments = ["version"]
}

tool "terraform" {
  package           = "terraform"
  version           = "1.15.5"
  accepts           = ">= 1.10, < 2"
  version_arguments = ["version"]
}

tool "helm" {
  package           = "kubernetes-helm"
  version           = "4.2.0"
  accepts           = ">= 4, < 5"
  version_arguments = ["version", "--short"]
}

tool "kustomize" {
  package           = "kustomize"
  version           = "5.8.1"
  accepts           = ">= 5, < 6"
  version_arguments = ["version"]
}

tool "sops" {
  package           = "go-sops"
  version           = "3.13.1"
  accepts           = ">= 3.8, < 4"
  version_arguments = ["--disable-version-check", "--version"]
}

tool "kubectl" {
  package           = "kubernetes-client"
  version           = "1.34.3"
  accepts           = ">= 1.30, < 2"
  version_arguments = ["version", "--client"]
}

tool "age" {
  package           = "age"
  version           = "1.3.1"
  accepts           = ">= 1, < 2"
  version_arguments = ["--version"]
}

tool "etcd" {
  package           = "etcd"
  version           = "3.4.16"
  accepts           = ">= 3.4, < 4"
  version_arguments = ["--version"]
}

tool "kube-apiserver" {
  package           = "kubernetes-server"
  version           = "1.34.3"
  accepts           = ">= 1.30, < 2"
  version_arguments = ["--version"]
}

tool "kube-controller-manager" {
  package           = "kubernetes-server"
  version           = "1.34.3"
  accepts           = ">= 1.30, < 2"
  version_arguments = ["--version"]
}

# Providers are never taken from PATH. platforms/local requires these same versions.
tool "terraform-provider-tls" {
  package = "terraform-provider-tls"
  version = "4.3.0"
}

tool "terraform-provider-local" {
  package = "terraform-provider-local"
  version = "2.9.0"
}

# The build of each package, and its SHA-256. On a system that is not listed, the version alone is pinned.
builds = {
  linux-x86_64 = {
    "opentofu=1.11.5"                = { build = "ha770c72_0", sha256 = "e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b" }
    "terraform=1.15.5"               = { build = "h76a2195_0", sha256 = "d44ba975db5801a2e841c0aebfc1d6743c7010450ab38d196a259102e9cb7c1e" }
    "kubernetes-helm=4.2.0"          = { build = "h519d9b9_0", sha256 = "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b" }
    "kustomize=5.8.1"                = { build = "ha8f183a_0", sha256 = "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856" }
    "go-sops=3.13.1"                 = { build = "hfc2019e_1", sha256 = "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9" }
    "kubernetes-client=1.34.3"       = { build = "h6950dcc_0", sha256 = "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e" }
    "age=1.3.1"                      = { build = "hfc2019e_1", sha256 = "08a4c0253f8a5059fb501092eaf370378d881a885134876d7324774fa5cfbbec" }
    "etcd=3.4.16"                    = { build = "ha8f183a_0", sha256 = "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4" }
    "kubernetes-server=1.34.3"       = { build = "h6950dcc_0", sha256 = "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907" }
    "terraform-provider-tls=4.3.0"   = { build = "h520bb56_0", sha256 = "e6cc20d5f59e3862ed8cdbb2f7d3dcd5e87ac66dd4150bb5b7d839a6bfb9502b" }
    "terraform-provider-local=2.9.0" = { build = "h520bb56_0", sha256 = "d06723ca6a61c5fc4259156af0c9788b5c5ca09bce9a343d9700f35114826c92" }
  }
}

micromamba {
  release = "https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0"

  build "linux-x86_64" {
    file   = "micromamba-linux-64"
    sha256 = "366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3"
  }

  build "linux-aarch64" {
    file   = "micromamba-linux-aarch64"
    sha256 = "9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7"
  }

  build "macos-aarch64" {
    file   = "micromamba-osx-arm64"
    sha256 = "ec2a072f028e1a7cf20f3e2e74d5a8127cf5a5f27636375b5359811565f4e5be"
  }
}
