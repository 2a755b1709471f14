//! The objects by which Flux and Argo CD are told to apply others, and the marks that they leave on those.

use serde_json::Value;

use super::ObjectId;
use super::workload::items;

pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const KUSTOMIZATION: Kind = ("kustomize.toolkit.fluxcd.io", "Kustomization");
pub(crate) const HELM_RELEASE: Kind = ("helm.toolkit.fluxcd.io", "HelmRelease");
pub(crate) const APPLICATION: Kind = ("argoproj.io", "Application");
pub(crate) const KINDS: [Kind; 3] = [KUSTOMIZATION, HELM_RELEASE, APPLICATION];

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// By these they choose what to prune. A HelmRelease goes by its release instead.
pub(crate) const TRACKING_MARKS: [(&str, &str); 5] = [
    ("labels", "kustomize.toolkit.fluxcd.io/name"),
    ("labels", "kustomize.toolkit.fluxcd.io/namespace"),
    ("labels", "argocd.argoproj.io/instance"),
    ("annotations", TRACKING_ID),
    ("annotations", "argocd.argoproj.io/installation-id"),
];

pub(crate) struct Reconciler {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub body: Value,
}

impl std::fmt::Display for Reconciler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tool = if self.kind == APPLICATION {
            "Argo CD"
        } else {
            "Flux"
        };
        write!(
            formatter,
            "{tool}'s {} {}/{}",
            self.kind.1, self.namespace, self.name
        )
    }
}

impl Reconciler {
    pub(crate) fn new(kind: Kind, body: Value) -> Self {
        let [namespace, name] = ["namespace", "name"]
            .map(|it| body["metadata"][it].as_str().unwrap_or_default().to_owned());
        Self {
            kind,
            namespace,
            name,
            body,
        }
    }

    pub(crate) fn spec(&self) -> &Value {
        &self.body["spec"]
    }

    pub(crate) fn is_active(&self) -> bool {
        self.spec()["suspend"] != true
            && self.body["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] != "true"
    }

    /// The namespace of a HelmRelease's objects, and the name of its release.
    pub(crate) fn release(&self) -> Option<(&str, String)> {
        const LONGEST: usize = 53;
        let spec = Some(self.spec()).filter(|_| self.kind == HELM_RELEASE)?;
        let target = spec["targetNamespace"].as_str();
        let default = target.map_or(self.name.clone(), |it| format!("{it}-{}", self.name));
        let mut name = spec["releaseName"].as_str().map_or(default, str::to_owned);
        if name.len() > LONGEST {
            name = format!("{name:.40}-{:.12}", crate::hash::sha256(&name));
        }
        Some((target.unwrap_or(&self.namespace), name))
    }

    pub(crate) fn manages(&self, id: &ObjectId, live: &Value) -> bool {
        let (metadata, (group, _)) = (&live["metadata"], self.kind);
        if self.kind != APPLICATION {
            let label = |key: &str| &metadata["labels"][format!("{group}/{key}")];
            return *label("name") == self.name && *label("namespace") == self.namespace;
        }
        let tracked_by = metadata["annotations"][TRACKING_ID]
            .as_str()
            .and_then(|it| it.split(':').next());
        let is_listed = |it: &Value| {
            it["kind"] == id.kind
                && it["name"] == id.name
                && it["namespace"].as_str().unwrap_or_default() == id.namespace
        };
        tracked_by
            .is_some_and(|it| it == self.name || it == format!("{}_{}", self.namespace, self.name))
            || items(&self.body["status"]["resources"])
                .iter()
                .any(is_listed)
    }

    /// None of them deletes what it has applied.
    pub(crate) fn steps_to_release(&self) -> Vec<String> {
        let (group, kind) = self.kind;
        let object = format!(
            "{}.{group} {} --namespace {}",
            kind.to_lowercase(),
            self.name,
            self.namespace
        );
        if self.kind != APPLICATION {
            // Flux undoes what kubectl's own manager sets on a resource that comes from git.
            let suspend = format!(
                r#"kubectl patch {object} --field-manager flux --type merge --patch '{{"spec":{{"suspend":true}}}}'"#
            );
            return vec![format!("suspend it, which deletes nothing: {suspend}")];
        }
        let metadata = &self.body["metadata"];
        let is_made_by_another = !metadata["ownerReferences"].is_null()
            || !metadata["annotations"][TRACKING_ID].is_null();
        let first = is_made_by_another.then(|| "an ApplicationSet or another Application makes it, so first release that in the same way, with `--cascade=orphan`".to_owned());
        let keep = format!(
            r#"kubectl patch {object} --type merge --patch '{{"metadata":{{"finalizers":null}}}}'"#
        );
        first
            .into_iter()
            .chain([format!(
                "delete it, and keep its objects: {keep} && kubectl delete {object}"
            )])
            .collect()
    }
}
