//! Which stack, and which of its clusters, a real cluster belongs to.

use anyhow::{Result, bail};
use kube::api::PropagationPolicy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::{self, FORMAT, NAMESPACE, NO_VERSION};
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Client};
use crate::stack::Cluster;

pub(crate) const NAME: &str = "cluster";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tenant {
    pub stack: String,
    pub cluster: String,
}

impl Tenant {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        Self {
            stack: cluster.stack_name.clone(),
            cluster: cluster.name.clone(),
        }
    }
}

impl std::fmt::Display for Tenant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "cluster `{}` of stack `{}`",
            self.cluster, self.stack
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    #[serde(flatten)]
    pub tenant: Tenant,
    pub shared: bool,
    pub protect: bool,
}

impl Claim {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        Self {
            tenant: Tenant::of(cluster),
            shared: cluster.shared,
            protect: cluster.protect,
        }
    }

    pub(crate) fn describe_change(stored: Option<&Self>, next: Option<&Self>) -> Vec<String> {
        match (stored, next) {
            (None, None) => Vec::new(),
            (None, Some(next)) => {
                let Tenant { stack, cluster } = &next.tenant;
                vec![format!(
                    "Claims this cluster for stack `{stack}`, as `{cluster}`."
                )]
            }
            (Some(old), None) => {
                let stack = &old.tenant.stack;
                vec![format!(
                    "Gives up the claim that stack `{stack}` has on this cluster."
                )]
            }
            (Some(old), Some(new)) => [
                ("protect", old.protect, new.protect),
                ("shared", old.shared, new.shared),
            ]
            .into_iter()
            .filter(|(_, old, new)| old != new)
            .map(|(name, _, new)| format!("`{name}` becomes {new}"))
            .collect(),
        }
    }
}

/// Refuses a cluster that belongs to another, unless both agree to share it.
pub(crate) fn check(claims: &[Claim], cluster: &Cluster, server: &str) -> Result<()> {
    let tenant = Tenant::of(cluster);
    let mut others = claims.iter().filter(|claim| claim.tenant != tenant);
    let Some(other) = others.find(|claim| !(claim.shared && cluster.shared)) else {
        return Ok(());
    };
    let remedy = match claims {
        [_] => format!("run `kubectl -n {NAMESPACE} delete configmap {NAME}`"),
        // The others' claims, and their `protect`, are in the same ConfigMap.
        _ => format!(
            "remove the old name's claim with `kubectl -n {NAMESPACE} edit configmap {NAME}`"
        ),
    };
    bail!(
        Diagnostic::error(format!("the cluster at {server} belongs to {}", other.tenant))
            .label(&cluster.span, format!("this is {tenant}"))
            .help("check that the kubeconfig and its context lead to the cluster that you mean")
            .help("to manage one cluster from both, set `shared = true` in both `cluster` blocks, and apply the present owner's first")
            .help(format!(
                "if you renamed the cluster or its stack: a cluster with Terraform state or kubeadm hosts needs its old name back; for any other, {remedy}, then apply with --adopt"
            ))
    )
}

/// With `None`, gives the tenant's claim up. Other tenants have other locks, and may write theirs meanwhile.
pub(super) async fn store(client: &Client, tenant: &Tenant, own: Option<Claim>) -> Result<()> {
    let path = format::path("configmaps", NAME);
    loop {
        let stored = client.get(&path).await?;
        let mut claims = stored.as_ref().map_or(Ok(Vec::new()), from_config_map)?;
        claims.retain(|it| it.tenant != *tenant);
        if let Some(other) = own
            .as_ref()
            .and_then(|own| claims.iter().find(|it| !(it.shared && own.shared)))
        {
            bail!(
                "{} has claimed the cluster since the plan was made; run the command again",
                other.tenant
            );
        }
        claims.extend(own.clone());
        let version = stored.as_ref().map_or(NO_VERSION.into(), |it| {
            it["metadata"]["resourceVersion"].clone()
        });
        let mut config_map = format::stored("ConfigMap", NAME, "claim");
        config_map["data"] =
            json!({"format": FORMAT.to_string(), "claims": serde_json::to_string_pretty(&claims)?});
        config_map["metadata"]["resourceVersion"] = version.clone();
        let written = match claims.is_empty() {
            true => {
                let unchanged = json!({"resourceVersion": version});
                client
                    .try_delete(&path, unchanged, PropagationPolicy::Background)
                    .await
                    .map(drop)
            }
            false => format::write(client, "configmaps", &config_map).await,
        };
        if !written
            .as_ref()
            .is_err_and(|it| ApiError::has_code(it, 409))
        {
            return written;
        }
    }
}

pub(crate) fn from_config_map(config_map: &Value) -> Result<Vec<Claim>> {
    Ok(serde_json::from_str(format::content(
        config_map, "claims",
    )?)?)
}
