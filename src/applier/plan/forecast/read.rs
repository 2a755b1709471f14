//! Fills a forecast with the live objects around a plan's changes. What we may not read stays unknown.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::model::Forecast;
use crate::applier::cluster_client::ClusterClient;
use crate::applier::plan::desired::Manifest;
use crate::kubernetes::{ApiError, Listed};
use crate::object::{GroupKind, ObjectId};

pub(super) type Kind<'a> = (&'a str, &'a str);

pub(super) struct Reader<'a>(pub &'a ClusterClient);

impl Reader<'_> {
    /// Each kind in its namespace, or with an empty one everywhere.
    pub(super) async fn list(
        &self,
        forecast: &mut Forecast,
        mut wanted: BTreeSet<(Kind<'_>, String)>,
    ) -> Result<()> {
        wanted.retain(|((_, kind), namespace)| !forecast.knows_all(kind, namespace));
        let reads = wanted
            .iter()
            .map(|(kind, namespace)| self.collection(*kind, namespace, false));
        for (((group, kind), namespace), found) in wanted.iter().zip(try_join_all(reads).await?) {
            for item in found.iter().flatten() {
                let id = ObjectId::new(group, kind, &item.namespace, &item.name);
                forecast.add_live(id, &Manifest::from_text(item.json.get()));
            }
            found.inspect(|_| forecast.note_listed(kind, namespace));
        }
        Ok(())
    }

    pub(super) async fn get(
        &self,
        forecast: &mut Forecast,
        mut wanted: BTreeSet<ObjectId>,
    ) -> Result<()> {
        wanted.retain(|id| forecast.get(id).is_none() && !forecast.lacks(id));
        let reads = wanted.into_iter().filter_map(|id| {
            let path = self.0.discovery.nearest(&id.group_kind(), "")?.path(&id);
            Some(async move {
                let found = permitted(self.0.client.for_checks().get_listed(&path).await);
                found
                    .with_context(|| format!("cannot read {id}"))
                    .map(|it| (id, it))
            })
        });
        for (id, found) in try_join_all(reads).await? {
            match found {
                Some(Some(live)) => forecast.add_live(id, &Manifest::from_text(live.json.get())),
                Some(None) => forecast.note_absent(id),
                None => {}
            }
        }
        Ok(())
    }

    /// Of the objects that could have been meant in place of this one.
    pub(super) async fn names_beside(&self, id: &ObjectId) -> Result<Vec<String>> {
        let found = self
            .collection((&id.api_group, &id.kind), &id.namespace, true)
            .await?;
        Ok(found.into_iter().flatten().map(|it| it.name).collect())
    }

    async fn collection(
        &self,
        (group, kind): Kind<'_>,
        namespace: &str,
        only_metadata: bool,
    ) -> Result<Option<Vec<Listed>>> {
        let (api_group, kind) = (group.to_owned(), kind.to_owned());
        let Some(resource) = self.0.discovery.nearest(&GroupKind { api_group, kind }, "") else {
            return Ok(None);
        };
        let (client, path) = (self.0.client.for_checks(), resource.collection(namespace));
        let listed = match only_metadata {
            true => client.list_metadata(&path, "").await,
            false => client.list(&path, "").await,
        };
        permitted(listed).with_context(|| format!("cannot read {}", resource.plural))
    }
}

fn permitted<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if ApiError::has_code(&error, 403) => Ok(None),
        answer => answer.map(Some),
    }
}
