//! Reads many live objects in few requests: one list for each kind, where that is cheaper.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::Value;

use super::cluster_client::ClusterClient;
use crate::applier::store::record::{Origin, Record};
use crate::kubernetes::{ApiError, Client, Listed, Reason, Resource, Served};
use crate::object::{ObjectId, builtin};

/// A list makes the server look through other people's objects too, so a few are read one by one.
const FEWEST_WORTH_A_LIST: usize = 4;
const MOST_NAMESPACES_LISTED_SINGLY: usize = 8;
/// An unfiltered list also sends the names of all of them.
const FEWEST_WORTH_AN_UNFILTERED_LIST: usize = 50;

pub(crate) struct ObjectQuery<'a> {
    pub id: &'a ObjectId,
    pub api_version: &'a str,
    pub origin: Origin,
}

impl<'a> ObjectQuery<'a> {
    pub(crate) fn all_of(record: &'a Record) -> impl Iterator<Item = Self> {
        record.objects.iter().map(|(id, entry)| Self {
            id,
            api_version: &entry.api_version,
            origin: entry.origin,
        })
    }
}

pub(super) enum Live {
    Present(Value),
    Absent,
    /// Its API or the webhook that converts it is down, or the user may not read it.
    Unknown,
}

impl Live {
    pub(super) fn present(&self) -> Option<&Value> {
        match self {
            Self::Present(live) => Some(live),
            Self::Absent | Self::Unknown => None,
        }
    }

    /// Present, and not being deleted.
    pub(super) fn lasting(&self) -> Option<&Value> {
        (self.present()).filter(|live| live["metadata"]["deletionTimestamp"].is_null())
    }
}

#[derive(Default)]
pub(super) struct Observed {
    /// Each with the API version in which it was read.
    present: HashMap<ObjectId, (Listed, String)>,
    /// Each with the reason.
    unknown: HashMap<ObjectId, String>,
    /// Those of them that the user may not read.
    forbidden: HashSet<ObjectId>,
}

impl Observed {
    /// Of two requests for one object, the first decides the API version.
    pub(super) async fn read<'a>(
        cluster: &ClusterClient,
        queried: impl IntoIterator<Item = ObjectQuery<'a>>,
    ) -> Result<Self> {
        let (mut observed, mut asked) = (Self::default(), HashSet::new());
        let own = cluster.inventory.tenant.selector();
        let mut groups: BTreeMap<(&Resource, &str), Vec<&ObjectId>> = BTreeMap::new();
        for queried in queried
            .into_iter()
            .filter(|queried| asked.insert(queried.id))
        {
            let (id, kind) = (queried.id, queried.id.group_kind());
            let selector = queried.origin.selector(&own);
            match cluster.discovery.nearest(&kind, queried.api_version) {
                // Where the scope was a guess, or has changed, no object has this identity.
                Some(resource) if resource.namespaced == id.namespace.is_empty() => {}
                Some(resource) => groups.entry((resource, selector)).or_default().push(id),
                None if matches!(cluster.discovery.served(&kind), Served::Unknown) => {
                    observed
                        .unknown
                        .insert(id.clone(), format!("the API {} is down", id.api_group));
                }
                None => {}
            }
        }
        let reads = groups.iter().map(async |((resource, selector), ids)| {
            match read_kind(&cluster.client, resource, selector, ids).await {
                Err(error) if is_down(&error, ids) || cluster.client.does_without(&error) => {
                    Ok((ids, Err(error)))
                }
                Err(error) => Err(error.context(format!("cannot read {}", resource.plural))),
                Ok(found) => {
                    let versioned = |(id, listed)| (id, (listed, resource.api_version.clone()));
                    Ok((ids, Ok(found.into_iter().map(versioned))))
                }
            }
        });
        for (ids, found) in try_join_all(reads).await? {
            match found {
                Ok(found) => observed.present.extend(found),
                Err(why) => {
                    let ids = ids.iter().copied().cloned();
                    (observed.unknown).extend(ids.clone().map(|id| (id, format!("{why:#}"))));
                    (observed.forbidden).extend(ids.filter(|_| cluster.client.does_without(&why)));
                }
            }
        }
        Ok(observed)
    }

    pub(super) fn is_forbidden(&self, id: &ObjectId) -> bool {
        self.forbidden.contains(id)
    }

    pub(super) fn is_present(&self, id: &ObjectId) -> bool {
        self.present.contains_key(id)
    }

    /// Those of `ids` whose state is unknown, each with the reason.
    pub(super) fn unread<'a>(
        &self,
        ids: impl Iterator<Item = &'a ObjectId>,
    ) -> BTreeMap<ObjectId, String> {
        (ids.filter_map(|id| Some((id.clone(), self.unknown.get(id)?.clone())))).collect()
    }

    pub(super) fn get(&self, id: &ObjectId) -> Result<Live> {
        Ok(match self.present.get(id) {
            Some((listed, api_version)) => {
                // The items of a list come without these.
                let mut live = listed.parse()?;
                (live["apiVersion"], live["kind"]) =
                    (api_version.as_str().into(), id.kind.as_str().into());
                Live::Present(live)
            }
            None if self.unknown.contains_key(id) => Live::Unknown,
            None => Live::Absent,
        })
    }
}

fn is_down(error: &anyhow::Error, ids: &[&ObjectId]) -> bool {
    let is_extension = ids.iter().any(|id| !builtin::is_group(&id.api_group));
    is_extension && ApiError::reason_of(error) == Some(Reason::Unanswered)
}

async fn read_kind(
    client: &Client,
    resource: &Resource,
    selector: &str,
    ids: &[&ObjectId],
) -> Result<Vec<(ObjectId, Listed)>> {
    let mut marked = HashMap::new();
    if ids.len() >= FEWEST_WORTH_A_LIST {
        let list =
            async |namespace: &str| client.list(&resource.collection(namespace), selector).await;
        for item in list_around(ids, list).await? {
            marked.insert((item.namespace.clone(), item.name.clone()), item);
        }
    }
    let (mut found, mut unmarked) = (Vec::new(), Vec::new());
    for id in ids {
        match marked.remove(&(id.namespace.clone(), id.name.clone())) {
            Some(item) => found.push(((*id).clone(), item)),
            None => unmarked.push(*id),
        }
    }
    // What is not marked as ours may still exist, and be somebody else's.
    if unmarked.len() >= FEWEST_WORTH_AN_UNFILTERED_LIST {
        let list = async |it: &str| client.list_metadata(&resource.collection(it), "").await;
        let all = list_around(&unmarked, list).await?;
        let existing: HashSet<_> = all.iter().map(|it| (&it.namespace, &it.name)).collect();
        unmarked.retain(|id| existing.contains(&(&id.namespace, &id.name)));
    }
    let reads = unmarked.into_iter().map(async |id| {
        let found = client.get_listed(&resource.path(id)).await?;
        anyhow::Ok(found.map(|item| (id.clone(), item)))
    });
    found.extend(try_join_all(reads).await?.into_iter().flatten());
    Ok(found)
}

/// Lists the namespaces that these objects are in, or all at once if they are many and we may.
async fn list_around(
    ids: &[&ObjectId],
    list: impl AsyncFn(&str) -> Result<Vec<Listed>>,
) -> Result<Vec<Listed>> {
    let namespaces: BTreeSet<&str> = ids.iter().map(|id| id.namespace.as_str()).collect();
    if namespaces.len() > MOST_NAMESPACES_LISTED_SINGLY {
        match list("").await {
            Err(error) if ApiError::has_code(&error, 403) => {}
            listed => return listed,
        }
    }
    let lists = try_join_all(namespaces.into_iter().map(|namespace| list(namespace))).await?;
    Ok(lists.into_iter().flatten().collect())
}
