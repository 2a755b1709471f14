//! Whether a cluster is fit for others to follow, and since when.

use anyhow::Result;
use jiff::Timestamp;

use super::actual;
use super::cluster_client::ClusterClient;
use super::observe::{ObjectQuery, Observed};
use super::status::{Truth, own_condition};
use crate::stack::Component;

#[derive(Default)]
pub(crate) struct Fitness {
    /// Why the first component that is not ready is not.
    pub unready: Option<String>,
    /// That is one that its apply did not wait for, and its `timeout` is not over yet.
    pub may_settle: bool,
    /// The last change, or the last time that an object became ready if that is later.
    pub ready_since: Timestamp,
}

pub(crate) async fn fitness(cluster: &ClusterClient, components: &[&Component]) -> Result<Fitness> {
    let (actual, inventory) = (actual::read(cluster).await?, &cluster.inventory);
    let of = |component: &Component| actual.get(component.name.as_str());
    let records = || components.iter().filter_map(|it| Some(&of(it)?.record));
    let observed = Observed::read(cluster, records().flat_map(ObjectQuery::all_of)).await?;
    let time = |text: &str| text.parse::<Timestamp>().ok();
    let mut times = Vec::from_iter(inventory.changed_at.as_deref().and_then(time));
    for component in components {
        let written = inventory
            .written_at
            .get(&component.name)
            .and_then(|it| time(it));
        let (ready, _) = own_condition(Some(cluster), component, of(component), &observed).await?;
        if ready.status != Truth::True && !ready.lacks_only_nodes() {
            let is_recent =
                |it| cluster.client.now().duration_since(it).unsigned_abs() < component.timeout;
            return Ok(Fitness {
                unready: Some(format!("component `{}`: {}", component.name, ready.message)),
                may_settle: !component.wait
                    && ready.reason == "Progressing"
                    && written.is_some_and(is_recent),
                ..Fitness::default()
            });
        }
        times.extend(written);
    }
    for (id, _) in records().flat_map(|record| record.current_objects()) {
        let live = observed.get(id)?;
        let conditions = live
            .present()
            .and_then(|it| it["status"]["conditions"].as_array());
        let telling = (conditions.into_iter().flatten())
            .filter(|it| it["type"] == "Ready" || it["type"] == "Available");
        times.extend(telling.filter_map(|it| time(it["lastTransitionTime"].as_str()?)));
    }
    Ok(Fitness {
        ready_since: times.into_iter().max().unwrap_or_default(),
        ..Fitness::default()
    })
}
