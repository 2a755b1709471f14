//! The stacks that the cluster in KUBECONFIG has, known from their records alone.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};

use crate::applier::{self, Tenancy};
use crate::config::File;
use crate::diagnostic::{Diagnostic, Source};
use crate::infrastructure::kubeconfig_files;
use crate::kubernetes::Client;
use crate::secrets::Secrets;
use crate::stack::{self, LoadOptions, Purpose, Stack};

pub(crate) async fn tenants() -> Result<Vec<Tenancy>> {
    let files = kubeconfig_files(None).map_err(|it| it.help("set KUBECONFIG to the cluster's"))?;
    applier::tenants(&Client::connect(&files, None).await?).await
}

/// A stack of `self-managed` clusters, whose components are those that were last applied.
pub(crate) async fn stack(name: &str, clusters: &[String], secrets: &Secrets) -> Result<Stack> {
    let (own, others): (Vec<_>, Vec<_>) =
        (tenants().await?.into_iter()).partition(|it| it.stack == name);
    if own.is_empty() {
        let absent = Diagnostic::error(format!("the cluster in KUBECONFIG has no stack `{name}`"));
        let absent = absent.suggest(name, others.iter().map(|it| &it.stack));
        bail!(absent.help("`stackctl cluster list --live` shows those that it has"));
    }
    let mut body = hcl::Body::builder().add_block(
        hcl::Block::builder("stack")
            .add_attribute(("name", name))
            .build(),
    );
    for tenant in &own {
        let block = hcl::Block::builder("cluster").add_label("self-managed");
        let block = block.add_attribute(("cluster_name", &*tenant.cluster));
        body = body.add_block(block.add_attribute(("shared", tenant.shared)).build());
    }
    // In no repository, so that the history does not take the commit of the present folder.
    let source = Source::new(
        "--live",
        Path::new("/dev"),
        hcl::format::to_string(&body.build())?,
    );
    let options = LoadOptions {
        config: source.directory.clone(),
        variables: Default::default(),
        clusters: clusters.to_vec(),
        skip_components: false,
    };
    let files = vec![File::parse(source)?];
    let mut stack = stack::load_files(files, &options, Purpose::Look, &Rc::default(), secrets)?;
    for cluster in &mut stack.clusters {
        let tenants = own.iter().filter(|it| it.cluster == cluster.name);
        let records = tenants.flat_map(|it| &it.records);
        let all = Vec::from_iter(records.map(|it| it.as_component(&cluster.span)));
        // Records written by different runs can disagree about the order. Any order is then as good.
        cluster.components =
            stack::order(all.clone(), |it| (&it.name, &it.depends_on)).unwrap_or(all);
    }
    Ok(stack)
}
