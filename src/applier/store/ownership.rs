//! The marks that say whose an object is.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::claim::Tenant;
use super::fingerprint;
pub(crate) use super::format::MANAGER;
use super::record::{Entry, Origin, Record, ReleaseId};
use crate::object::marks::{
    COMPONENT_ANNOTATION, MANAGED_BY_LABEL, RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION,
    TENANT_LABEL,
};
use crate::object::server_side::map_in;
use crate::object::{ObjectId, fields};

const HELM_MANAGER: &str = "helm";
/// Those by which stackctl applies.
pub(crate) const MANAGERS: [&str; 2] = [MANAGER, HELM_MANAGER];
/// The tools that install whole objects, and their managers. On adoption their fields become ours.
/// Controllers keep theirs, and so do `kubectl edit`, `scale` and `rollout`.
const INSTALLERS: [(&str, &[&str]); 7] = [
    ("Flux", &["kustomize-controller", "helm-controller", "flux"]),
    (
        "Argo CD",
        &["argocd-controller", "argocd-application-controller"],
    ),
    (
        "Terraform",
        &["Terraform", "HashiCorp", "terraform-provider-kubectl"],
    ),
    (
        "Pulumi",
        &["pulumi-kubernetes", "pulumi-resource-kubernetes"],
    ),
    ("kapp", &["kapp"]),
    ("Timoni", &["timoni"]),
    (
        "kubectl",
        &[
            "kubectl",
            "kubectl-client-side-apply",
            "kubectl-create",
            "kubectl-last-applied",
            "before-first-apply",
        ],
    ),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Holder {
    /// One of this tenant's.
    Component(String),
    Release(ReleaseId),
    OtherTenant(String),
    Nobody,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Component(name) => write!(formatter, "component `{name}`"),
            Self::Release(release) => write!(formatter, "the {release}"),
            Self::OtherTenant(owner) => write!(formatter, "stackctl's {owner}"),
            Self::Nobody => formatter.write_str("whoever made it"),
        }
    }
}

impl Holder {
    /// Whom an adoption takes the live object from.
    pub(crate) fn describe(&self, live: &Value) -> String {
        let entries = fields::entries(live).filter(|it| it["subresource"].is_null());
        let managers: Vec<_> = entries.filter_map(|it| it["manager"].as_str()).collect();
        let tool = INSTALLERS.iter().find_map(|(tool, names)| {
            let manager = managers.iter().find(|it| is_among(names, it))?;
            Some(match *tool {
                "Flux" | "Argo CD" => format!("{tool}'s {manager}"),
                _ => (*tool).to_owned(),
            })
        });
        let maker = tool.or(managers.first().map(|it| (*it).to_owned()));
        (maker.filter(|_| *self == Self::Nobody)).unwrap_or_else(|| self.to_string())
    }
}

/// Pulumi adds a hash to its manager's name.
fn is_among(names: &[&str], manager: &str) -> bool {
    (names.iter()).any(|it| *it == manager || it.starts_with("pulumi") && manager.starts_with(it))
}

impl Origin {
    /// Selects the objects of this origin, and for a chart those of other people too.
    pub(crate) fn selector(self, of_tenant: &str) -> &str {
        match self {
            Self::Release => "app.kubernetes.io/managed-by=Helm",
            Self::Hook => "",
            Self::Config | Self::ChartDefinition => of_tenant,
        }
    }

    pub(crate) fn manager(self) -> &'static str {
        match self {
            Self::Release | Self::Hook => HELM_MANAGER,
            Self::Config | Self::ChartDefinition => MANAGER,
        }
    }
}

impl Tenant {
    pub(crate) fn label(&self) -> String {
        fingerprint::plain(&json!([self.stack, self.cluster]))
    }

    fn prefix(&self) -> String {
        format!("{}/{}/", self.stack, self.cluster)
    }

    pub(crate) fn selector(&self) -> String {
        format!("{TENANT_LABEL}={}", self.label())
    }

    pub(crate) fn holder_of(&self, live: &Value) -> Holder {
        let annotation = |name: &str| live["metadata"]["annotations"][name].as_str();
        let ours = annotation(COMPONENT_ANNOTATION);
        // A manifest that was exported from a release carries Helm's annotations as plain data.
        if let (Some(name), Some(namespace)) = (
            annotation(RELEASE_NAME_ANNOTATION),
            annotation(RELEASE_NAMESPACE_ANNOTATION),
        ) && (ours.is_none() || fields::is_managed_by(live, &[HELM_MANAGER]))
        {
            return Holder::Release(ReleaseId {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            });
        }
        match ours.map(|owner| (owner, owner.strip_prefix(&self.prefix()))) {
            Some((_, Some(component))) => Holder::Component(component.to_owned()),
            Some((owner, None)) => Holder::OtherTenant(owner.to_owned()),
            None => Holder::Nobody,
        }
    }

    pub(crate) fn mark(&self, body: &mut Value, component: &str) -> Result<()> {
        metadata_map(body, "labels")?.insert(TENANT_LABEL.into(), self.label().into());
        let owner = format!("{}{component}", self.prefix());
        metadata_map(body, "annotations")?.insert(COMPONENT_ANNOTATION.into(), owner.into());
        Ok(())
    }
}

impl Entry {
    /// Notes that the object is as a manifest with this fingerprint asks.
    pub(crate) fn note(&mut self, id: &ObjectId, live: &Value, desired: Option<String>) {
        self.uid = fingerprint::uid_prefix(live);
        self.wanted = desired.unwrap_or_default();
        self.seen = self.fingerprint_of(id, live);
    }

    pub(crate) fn is_as_seen(&self, id: &ObjectId, live: &Value) -> bool {
        live["metadata"]["deletionTimestamp"].is_null()
            && self.seen == self.fingerprint_of(id, live)
    }

    /// What was taken up as it is still has its installer's manager.
    fn fingerprint_of(&self, id: &ObjectId, live: &Value) -> String {
        let manager = self.origin.manager();
        match fields::is_managed_by(live, &[manager]) {
            true => fingerprint::of_live(id, live, &[manager]),
            false => fingerprint::of_live(id, live, &predecessors(live, manager, false)),
        }
    }
}

impl Record {
    /// Whether the live object is the one that this component made or adopted.
    pub(crate) fn holds(&self, id: &ObjectId, live: &Value) -> bool {
        self.is_holder(&self.tenant().holder_of(live), id, live)
    }

    pub(crate) fn is_holder(&self, holder: &Holder, id: &ObjectId, live: &Value) -> bool {
        match holder {
            Holder::Component(component) => *component == self.component,
            Holder::Release(release) => self.releases().any(|own| own == release),
            Holder::OtherTenant(_) => false,
            // `kubectl replace` takes the marks off.
            Holder::Nobody => self
                .objects
                .get(id)
                .is_some_and(|entry| entry.uid == fingerprint::uid_prefix(live)),
        }
    }
}

/// Adds what Helm adds as it applies, and leaves out of the manifest that it stores.
pub(crate) fn mark_for_release(body: &mut Value, release: &ReleaseId) -> Result<()> {
    metadata_map(body, "labels")?.insert(MANAGED_BY_LABEL.into(), "Helm".into());
    let annotations = metadata_map(body, "annotations")?;
    annotations.insert(RELEASE_NAME_ANNOTATION.into(), release.name.as_str().into());
    annotations.insert(
        RELEASE_NAMESPACE_ANNOTATION.into(),
        release.namespace.as_str().into(),
    );
    Ok(())
}

/// The managers other than `manager`'s own apply whose fields are ours to set and to drop: stackctl
/// and Helm, whatever installed the release that holds the object, and on adoption any installer.
pub(crate) fn predecessors(live: &Value, manager: &str, adopts: bool) -> Vec<String> {
    let marks = format!("f:{RELEASE_NAME_ANNOTATION}");
    let earlier = fields::entries(live).filter_map(|entry| {
        let name = entry["manager"].as_str()?;
        let is_ours = MANAGERS.contains(&name)
            || adopts && INSTALLERS.iter().any(|(_, names)| is_among(names, name))
            || manager == HELM_MANAGER
                && !entry["fieldsV1"]["f:metadata"]["f:annotations"][&marks].is_null();
        let is_current = name == manager && entry["operation"] == "Apply";
        (is_ours && !is_current && entry["subresource"].is_null()).then(|| name.to_owned())
    });
    earlier.collect()
}

/// The manager whose dry run shows what our apply will do. Where an object moves between a chart and
/// plain manifests, that is the one that has its fields so far: only its own apply removes any.
pub(crate) fn dry_run_manager<'a>(
    live: &Value,
    manager: &'a str,
    predecessors: &'a [String],
) -> &'a str {
    let has_applied = |name: &str| {
        fields::entries(live).any(|it| it["manager"] == name && it["operation"] == "Apply")
    };
    let mut ours = predecessors
        .iter()
        .filter(|it| MANAGERS.contains(&it.as_str()));
    (ours.find(|it| has_applied(it) && !has_applied(manager))).map_or(manager, String::as_str)
}

fn metadata_map<'a>(body: &'a mut Value, key: &str) -> Result<&'a mut Map<String, Value>> {
    match body["metadata"]
        .as_object_mut()
        .and_then(|metadata| map_in(metadata, key))
    {
        Some(map) => Ok(map),
        None => bail!("`metadata.{key}` must be a mapping"),
    }
}
