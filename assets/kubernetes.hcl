# All that ages with Kubernetes. CONTRIBUTING.md says how to add a release.
#
#   end_of_life        when the Kubernetes project stops patching it
#   end_on_clouds      when each cloud's standard support ends
#   runtime            what hosts get with it. A newer Kubernetes than any here gets the last one
#   tested_containerd  the first patch of each series that containerd's makers test with it; later series count too
#   images             the tags of software that is released in step with it, where that is not v1.N.0

new_hosts_get = "1.36.4"

# Later ones cannot use containerd 1.
last_with_containerd_1 = "1.37"

containerd_end_of_life = {
  "1.6" = "2025-08-23"
  "1.7" = "2026-09-30"
  "2.0" = "2027-03-31"
  "2.1" = "2026-07-03"
  "2.2" = "2026-11-06"
  "2.3" = "2028-04-30"
}

kubernetes "1.30" {
  end_of_life   = "2025-07-15"
  end_on_clouds = { aws = "2025-07-23", azure = "2025-08-22", google = "2025-09-30" }
  latest        = "1.30.14"
}

kubernetes "1.31" {
  end_of_life   = "2025-11-11"
  end_on_clouds = { aws = "2025-11-26", azure = "2025-11-01", google = "2026-01-16" }
  latest        = "1.31.14"
}

kubernetes "1.32" {
  end_of_life       = "2026-02-28"
  end_on_clouds     = { aws = "2026-03-23", azure = "2026-03-31", google = "2026-04-11" }
  latest            = "1.32.13"
  runtime           = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  tested_containerd = ["1.6.36", "1.7.24", "2.0.1", "2.1.0"]
}

kubernetes "1.33" {
  end_of_life       = "2026-06-28"
  end_on_clouds     = { aws = "2026-07-29", azure = "2026-07-31", google = "2026-08-03" }
  latest            = "1.33.13"
  runtime           = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  tested_containerd = ["1.6.36", "1.7.24", "2.0.4", "2.1.0"]
}

kubernetes "1.34" {
  end_of_life       = "2026-10-27"
  end_on_clouds     = { aws = "2026-12-02", azure = "2026-11-30", google = "2026-10-01" }
  latest            = "1.34.11"
  runtime           = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  tested_containerd = ["1.6.39", "1.7.28", "2.0.6", "2.1.3"]
  images            = { aws-cloud-controller-manager = "v1.34.3" }
}

kubernetes "1.35" {
  end_of_life       = "2027-02-28"
  end_on_clouds     = { aws = "2027-03-27", azure = "2027-03-31", google = "2027-04-11" }
  latest            = "1.35.8"
  runtime           = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  tested_containerd = ["1.7.28", "2.1.5", "2.2.0"]
  images            = { aws-cloud-controller-manager = "v1.35.2" }
}

kubernetes "1.36" {
  end_of_life       = "2027-06-28"
  end_on_clouds     = { aws = "2027-08-02", azure = "2027-06-30", google = "2027-08-09" }
  latest            = "1.36.4"
  runtime           = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  tested_containerd = ["2.2.0", "2.3.0"]
  images            = { aws-cloud-controller-manager = "v1.36.1" }
}

# Its date follows from the project's rule of fourteen months.
kubernetes "1.37" {
  end_of_life = "2027-10-28"
  latest      = "1.37.0"
  runtime     = { containerd = "2.3.4", runc = "1.4.3", cni_plugins = "1.9.1" }
  images      = { aws-cloud-controller-manager = "v1.37.0" }
}
