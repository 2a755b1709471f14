//! The outputs that a cluster has now.

use anyhow::Result;

use crate::run::context::Context;
use crate::stack::{Cluster, KnownOutputs};

/// Those of one component, or else of the infrastructure and of every component that can have any.
pub(crate) async fn outputs(
    context: &Context<'_>,
    cluster: &Cluster,
    component: Option<&String>,
) -> Result<KnownOutputs> {
    let units = match component {
        Some(name) => {
            context.stack.check_has_component(name)?;
            Vec::from_iter(cluster.component(name).map(|_| cluster.unit(name)))
        }
        None => {
            let components = (cluster.components.iter())
                .filter(|it| it.module.is_some() || !it.outputs.is_empty());
            let components = components.map(|it| cluster.unit(&it.name));
            [cluster.unit(None)].into_iter().chain(components).collect()
        }
    };
    let mut known = context.stored_outputs(&units).await?;
    (known.values_mut()).for_each(|outputs| outputs.retain(|_, it| it.value.is_some()));
    Ok(known)
}
