//! A block for each of Flux's Kustomizations, and the order among those and its HelmReleases.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::checkout::{Checkout, Place};
use super::draft::{Block, Draft};
use super::live::{Data, Live};
use super::settings;
use super::text::expression;
use crate::catalog::visible_files;
use crate::fetch;
use crate::object::Object;
use crate::object::reconciler::{HELM_RELEASE, KUSTOMIZATION, Reconciler};
use crate::object::workload::items;
use crate::secrets::guess;
use crate::stack::Substitution;

/// Carried over, or only about how Flux goes about its work.
const KNOWN: &str = "commonMetadata components decryption deletionPolicy dependsOn force healthCheckExprs healthChecks interval \
                     patches path postBuild prune retryInterval sourceRef suspend targetNamespace timeout wait";

/// What has become of a Kustomization.
pub(super) struct Ported<'a> {
    pub of: &'a Reconciler,
    /// `None` if it builds only Flux's own resources.
    block: Option<Block>,
    objects: Vec<Object>,
    /// Those that its variables come from.
    pub secrets: Vec<Data>,
}

impl Ported<'_> {
    pub(super) fn applies(&self, other: &Reconciler) -> bool {
        let is_it = |it: &Object| {
            it.id.is(other.kind.0, other.kind.1)
                && (&it.id.namespace, &it.id.name) == (&other.namespace, &other.name)
        };
        self.objects.iter().any(is_it)
    }
}

/// Where a GitRepository has this folder.
pub(super) async fn place(
    checkout: &Checkout<'_>,
    source: &Reconciler,
    within: &str,
) -> Result<Place> {
    ensure!(
        source.kind.1 == "GitRepository",
        "its files come from {source}, and stackctl reads only git"
    );
    let (spec, artifact) = (
        source.spec(),
        &source.body["status"]["artifact"]["revision"],
    );
    let mut references = ["commit", "name", "tag", "branch"]
        .iter()
        .map(|it| &spec["ref"][it]);
    // A range stands for the tag that it has come to.
    let resolved = artifact.as_str().and_then(|it| it.split('@').next());
    let reference = references.find_map(Value::as_str).or(resolved);
    checkout
        .place(spec["url"].as_str().unwrap_or_default(), reference, within)
        .await
}

pub(super) async fn kustomization<'a>(
    draft: &mut Draft,
    of: &'a Reconciler,
    live: &Live<'_>,
    checkout: &Checkout<'_>,
) -> Result<Ported<'a>> {
    let spec = of.spec();
    ensure!(
        spec["kubeConfig"].is_null(),
        "it applies to another cluster"
    );
    let source = live.source(&spec["sourceRef"], &of.namespace)?;
    let folder = place(checkout, source, spec["path"].as_str().unwrap_or_default()).await?;
    let additions = settings::additions(&spec["targetNamespace"], &spec["components"]);
    let mut objects = checkout.build(&folder, &additions).await?;

    // Each with the Secret that it is from, if any.
    let (mut variables, mut secrets) = (BTreeMap::new(), Vec::new());
    for reference in items(&spec["postBuild"]["substituteFrom"]) {
        let Some(data) = live.data(reference, &of.namespace).await? else {
            continue;
        };
        let secret = data.is_secret.then_some(secrets.len());
        variables.extend(
            data.texts
                .iter()
                .map(|(name, text)| (name.clone(), (text.clone(), secret))),
        );
        secrets.extend(data.is_secret.then_some(data));
    }
    let written = spec["postBuild"]["substitute"]
        .as_object()
        .into_iter()
        .flatten();
    variables.extend(written.map(|(name, it)| {
        (
            name.clone(),
            (it.as_str().unwrap_or_default().to_owned(), None),
        )
    }));
    let mut substitution = Substitution::new(
        variables
            .iter()
            .map(|(name, it)| (name.clone(), it.0.clone())),
    );
    for object in objects.iter_mut().filter(|_| !variables.is_empty()) {
        *object = substitution
            .apply(object)
            .with_context(|| object.id.to_string())?;
    }
    draft.leave_other_keys(of, spec, KNOWN);
    let has_ignore_file = folder
        .path
        .ancestors()
        .any(|it| it.join(".sourceignore").exists());
    let lists_its_files = visible_files(&folder.path, 1)?
        .iter()
        .any(|it| fetch::is_kustomization(it));
    if !lists_its_files && (has_ignore_file || source.spec()["ignore"].is_string()) {
        draft.leave(
            of,
            "it has no kustomization, so it also takes the files that its source ignores",
        );
    }
    draft.leave_suspension(of);
    let kept = Vec::from_iter(objects.iter().filter(|it| !settings::only_steers(it)));
    if kept.is_empty() {
        return Ok(Ported {
            of,
            block: None,
            objects,
            secrets,
        });
    }

    let is_namesake = live.all(HELM_RELEASE).any(|it| it.name == of.name);
    let stem = format!("{}{}", of.name, if is_namesake { "-resources" } else { "" });
    let mut block = Block::new(
        draft.take_name(&[&stem, &format!("{}-{stem}", of.namespace)]),
        of,
        "kustomize",
    );
    settings::set_overlay(&mut block, &folder.written, additions);
    let mut substitute = Map::new();
    for name in &substitution.used {
        let value = match variables.get(name) {
            Some((_, Some(secret))) => expression(draft.read_secret(&secrets[*secret], name)),
            Some((text, None)) if !text.is_empty() && guess::is_suspect(name, text) => {
                expression(draft.add_variable(name, text))
            }
            Some((text, None)) => text.as_str().into(),
            // Flux takes it for empty.
            None if substitution.unset.contains(name) => "".into(),
            None => continue,
        };
        substitute.insert(name.clone(), value);
    }
    block.set(
        "substitute",
        Some(substitute).filter(|_| !variables.is_empty()),
    );
    block.set("timeout", spec["timeout"].clone());
    draft.leave_steering_out(&mut block, &objects);
    draft.add_patches(&mut block, &spec["patches"], Some(&kept));
    settings::add_metadata(&mut block, &spec["commonMetadata"]);
    if spec["prune"] == false {
        draft.leave(of, "it has `prune: false`, and stackctl deletes what leaves the folder, once a plan has shown that");
    }
    Ok(Ported {
        of,
        block: Some(block),
        objects,
        secrets,
    })
}

/// `releases` are the HelmReleases, each with the name of its block.
pub(super) fn link(draft: &mut Draft, all: &[Ported<'_>], releases: &[(&Reconciler, String)]) {
    draft
        .blocks
        .extend(all.iter().filter_map(|it| it.block.clone()));
    for ported in all {
        let own = blocks_of(ported, all, releases, &mut Vec::new());
        let needed = all.iter().filter(|it| depends_on(ported.of, it.of));
        let needs = BTreeSet::from_iter(
            needed.flat_map(|it| blocks_of(it, all, releases, &mut Vec::new())),
        );
        for name in &own {
            (draft.block(name).into_iter())
                .for_each(|it| it.depends_on.extend(needs.difference(&own).cloned()));
        }
        add_health_checks(draft, ported, &own);
        // The Secret that a variable is read from may be one of the stack's own.
        for secret in ported.objects.iter().filter(|it| it.id.is_secret()) {
            let readers = draft
                .blocks
                .iter_mut()
                .filter(|it| it.from == secret.id.to_string());
            let maker = ported.block.iter().filter(|_| ported.secrets.is_empty());
            readers.for_each(|it| {
                it.depends_on
                    .extend(maker.clone().map(|it| it.name.clone()))
            });
        }
    }
    for (release, name) in releases {
        let needs = releases
            .iter()
            .filter(|it| depends_on(release, it.0))
            .map(|it| it.1.clone());
        draft
            .block(name)
            .into_iter()
            .for_each(|it| it.depends_on.extend(needs.clone()));
    }
}

fn depends_on(dependant: &Reconciler, other: &Reconciler) -> bool {
    let mut needs = items(&dependant.spec()["dependsOn"]).iter();
    needs.any(|it| {
        it["name"] == other.name
            && it["namespace"].as_str().unwrap_or(&dependant.namespace) == other.namespace
    })
}

/// Those that must be ready for the Kustomization to be.
fn blocks_of<'a>(
    ported: &'a Ported<'_>,
    all: &'a [Ported<'_>],
    releases: &[(&Reconciler, String)],
    seen: &mut Vec<String>,
) -> BTreeSet<String> {
    seen.push(ported.of.to_string());
    let mut blocks = BTreeSet::from_iter(ported.block.iter().map(|it| it.name.clone()));
    blocks.extend(
        releases
            .iter()
            .filter(|it| ported.applies(it.0))
            .map(|it| it.1.clone()),
    );
    for child in all.iter().filter(|it| {
        ported.of.spec()["wait"] == true && it.of.kind == KUSTOMIZATION && ported.applies(it.of)
    }) {
        if !seen.contains(&child.of.to_string()) {
            blocks.extend(blocks_of(child, all, releases, seen));
        }
    }
    blocks
}

/// Every component is waited for, so only an expression adds anything.
fn add_health_checks(draft: &mut Draft, ported: &Ported<'_>, blocks: &BTreeSet<String>) {
    let own = ported.block.as_ref().map(|it| &it.name);
    let charts = Vec::from_iter(blocks.iter().filter(|it| Some(*it) != own));
    for check in items(&ported.of.spec()["healthCheckExprs"]) {
        let holder = match (
            ported.objects.iter().any(|it| check["kind"] == it.id.kind),
            &charts[..],
        ) {
            (true, _) => own,
            (false, [chart]) => Some(*chart),
            _ => None,
        };
        match holder.and_then(|it| draft.block(it)).zip(settings::wait_for(check)) {
            Some((block, item)) => block.add("wait_for", item),
            None => draft.leave(ported.of, format!("its health check of {} is not one that `wait_for` can be given by rule; write that by hand", check["kind"])),
        }
    }
}
