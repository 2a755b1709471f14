//! What assets/kubernetes.hcl says of each Kubernetes release.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(crate) struct Releases {
    pub new_hosts_get: Version,
    last_with_containerd_1: String,
    containerd_end_of_life: BTreeMap<String, String>,
    /// By minor version, such as `1.36`.
    kubernetes: BTreeMap<String, Release>,
}

#[derive(Deserialize)]
pub(crate) struct Release {
    end_of_life: String,
    #[serde(default)]
    end_on_clouds: BTreeMap<String, String>,
    pub latest: Version,
    runtime: Option<RuntimeVersions>,
    #[serde(default)]
    tested_containerd: Vec<Version>,
    #[serde(default)]
    images: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(crate) struct RuntimeVersions {
    pub containerd: Version,
    pub runc: Version,
    pub cni_plugins: Version,
}

pub(crate) static RELEASES: LazyLock<Releases> = LazyLock::new(|| {
    hcl::from_str(include_str!("../assets/kubernetes.hcl")).expect("the table is compiled in")
});

fn series(version: &Version) -> String {
    format!("{}.{}", version.major, version.minor)
}

/// `date` is such as `2027-06-28`, which sorts as text.
pub(crate) fn has_passed(date: &str, now: Timestamp) -> bool {
    *date < *now.strftime("%F").to_string()
}

impl Release {
    /// On a cloud that runs the control plane, or else upstream.
    pub(crate) fn end_of_support(&self, cloud: Option<&str>) -> &str {
        let on_cloud = cloud.and_then(|it| self.end_on_clouds.get(it));
        on_cloud.unwrap_or(&self.end_of_life)
    }
}

impl Releases {
    pub(crate) fn of(&self, version: &Version) -> Option<&Release> {
        self.kubernetes.get(&series(version))
    }

    /// This release and those before it, the newest first.
    fn up_to(&self, version: &Version) -> impl Iterator<Item = &Release> {
        let minor = version.minor;
        (self.kubernetes.values().rev()).filter(move |it| it.latest.minor <= minor)
    }

    pub(crate) fn newest(&self) -> Option<&Version> {
        self.kubernetes.values().map(|it| &it.latest).max()
    }

    pub(crate) fn runtime(&self, version: &Version) -> Option<&RuntimeVersions> {
        self.up_to(version).find_map(|it| it.runtime.as_ref())
    }

    pub(crate) fn can_start(&self, kubernetes: &Version, containerd: &Version) -> bool {
        containerd.major > 1 || series(kubernetes) <= self.last_with_containerd_1
    }

    pub(crate) fn is_tested(&self, kubernetes: &Version, containerd: &Version) -> bool {
        let mut lists = self.up_to(kubernetes).map(|it| &it.tested_containerd);
        let Some(tested) = lists.find(|it| !it.is_empty()) else {
            return true;
        };
        match tested.iter().find(|it| series(it) == series(containerd)) {
            Some(first) => containerd >= first,
            None => tested.iter().all(|it| it < containerd),
        }
    }

    pub(crate) fn end_of_containerd(&self, version: &Version) -> Option<&str> {
        let end = self.containerd_end_of_life.get(&series(version));
        end.map(String::as_str)
    }

    /// `cluster.kubernetes_releases`, as folders see it.
    pub(crate) fn for_folders(&self, now: Timestamp) -> Value {
        let describe = |(minor, release): (&String, &Release)| {
            let clouds = release.end_on_clouds.iter();
            let ended = clouds.filter(|(_, date)| has_passed(date, now));
            let ended_on = Vec::from_iter(ended.map(|(cloud, _)| cloud));
            let facts = json!({"ended_on": ended_on, "images": release.images});
            (minor.clone(), facts)
        };
        self.kubernetes.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_gets_a_runtime_that_is_tested_with_it() {
        for minor in 32..45 {
            let version = Version::new(1, minor, 0);
            let containerd = &RELEASES.runtime(&version).unwrap().containerd;
            assert!(RELEASES.is_tested(&version, containerd), "{version}");
            assert!(RELEASES.can_start(&version, containerd), "{version}");
        }
    }

    #[test]
    fn support_ends_the_day_after_its_date() {
        let ended_on = |day: &str| {
            let now = format!("{day}T23:00:00Z").parse().unwrap();
            RELEASES.for_folders(now)["1.35"]["ended_on"].clone()
        };
        assert_eq!(ended_on("2027-03-27"), json!([]));
        assert_eq!(ended_on("2027-03-28"), json!(["aws"]));
        assert_eq!(ended_on("2027-04-01"), json!(["aws", "azure"]));
    }
}
