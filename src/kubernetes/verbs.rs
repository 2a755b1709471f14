//! The API's verbs, on paths such as `/api/v1/nodes/one` and plain JSON.

use anyhow::{Context, Result};
use http::Method;
use kube::api::PropagationPolicy;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::client::Call;
use super::{ApiError, Client};
use crate::object::server_side;

const JSON: &str = "application/json";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    /// The server checks the request and answers as if it had stored it.
    DryRun,
}

impl Mode {
    fn query(self) -> &'static str {
        match self {
            Self::Write => "",
            Self::DryRun => "&dryRun=All",
        }
    }
}

/// An item of a list, kept as text: parsed, thousands of them would take ten times the memory.
pub struct Listed {
    pub namespace: String,
    pub name: String,
    pub json: Box<RawValue>,
}

impl Listed {
    pub fn parse(&self) -> Result<Value> {
        Ok(serde_json::from_str(self.json.get())?)
    }

    fn new(json: Box<RawValue>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Item {
            metadata: Names,
        }
        #[derive(Deserialize)]
        struct Names {
            #[serde(default)]
            namespace: String,
            name: String,
        }
        let Names { namespace, name } = serde_json::from_str::<Item>(json.get())?.metadata;
        Ok(Self {
            namespace,
            name,
            json,
        })
    }
}

impl Client {
    /// `None` only if the server says that there is no such thing.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.get_listed(path)
            .await?
            .map(|found| found.parse())
            .transpose()
    }

    pub async fn get_listed(&self, path: &str) -> Result<Option<Listed>> {
        match self.read(path, JSON).await {
            Err(error) if ApiError::has_code(&error, 404) => Ok(None),
            answer => Ok(Some(Listed::new(serde_json::from_slice(&answer?)?)?)),
        }
    }

    /// For paths that are not objects, such as `/readyz`.
    pub async fn get_text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path, "*/*").await?).into_owned())
    }

    /// An empty selector lists everything.
    pub async fn list(&self, path: &str, label_selector: &str) -> Result<Vec<Listed>> {
        self.list_as(path, label_selector, JSON).await
    }

    pub async fn list_metadata(&self, path: &str, label_selector: &str) -> Result<Vec<Listed>> {
        self.list_as(path, label_selector, METADATA_ONLY).await
    }

    /// Server-side apply, which takes the fields that others have changed back. It refuses an unknown
    /// field at any `fieldValidation`; the other levels only parse the body twice, to find repeated keys.
    pub async fn apply(
        &self,
        path: &str,
        object: &Value,
        manager: &str,
        mode: Mode,
    ) -> Result<Value> {
        let path = format!(
            "{path}?fieldManager={manager}&force=true&fieldValidation=Ignore{}",
            mode.query()
        );
        let send = async |object: &Value| {
            let content_type = "application/apply-patch+yaml";
            (self.write(Method::PATCH, &path, content_type, object, mode)).await
        };
        let answer = send(object).await;
        // Any other write prunes a null that a CRD has no use for. Elsewhere a null may mean something.
        if let Some(refusal) = answer.as_ref().err().and_then(ApiError::of) {
            let mut object = object.clone();
            if server_side::drop_nulls(&mut object, &refusal.fields) {
                return send(&object).await;
            }
        }
        answer
    }

    pub async fn create(&self, collection: &str, object: &Value, mode: Mode) -> Result<Value> {
        let path = format!("{collection}?fieldValidation=Strict{}", mode.query());
        self.write(Method::POST, &path, JSON, object, mode).await
    }

    /// Fails with 409 if the object's `resourceVersion` is no longer the current one.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        let outcome = self.write(Method::PUT, path, JSON, object, Mode::Write);
        self.forgive_own_conflict(outcome.await, path, object).await
    }

    /// A write that is sent again, because its answer was lost, conflicts with itself. It counts as
    /// done if, metadata aside, the object at `path` is the one that was sent.
    pub async fn forgive_own_conflict(
        &self,
        outcome: Result<Value>,
        path: &str,
        sent: &Value,
    ) -> Result<Value> {
        match outcome {
            Err(conflict) if ApiError::has_code(&conflict, 409) => {
                let is_as_sent = |current: &Value| {
                    let mut fields = sent.as_object().into_iter().flatten();
                    fields.all(|(name, value)| name == "metadata" || current[name] == *value)
                };
                self.get(path).await?.filter(is_as_sent).ok_or(conflict)
            }
            outcome => outcome,
        }
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.merge_in(Mode::Write, path, patch).await
    }

    pub async fn merge_in(&self, mode: Mode, path: &str, patch: &Value) -> Result<Value> {
        let path = format!("{path}{}", mode.query().replace('&', "?"));
        let content_type = "application/merge-patch+json";
        (self.write(Method::PATCH, &path, content_type, patch, mode)).await
    }

    /// Deletes the object, unless it is gone or no longer meets the preconditions.
    pub async fn delete(&self, path: &str, preconditions: Value) -> Result<()> {
        match self
            .try_delete(path, preconditions, PropagationPolicy::Background)
            .await
        {
            Err(error) if ApiError::has_code(&error, 409) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// Says whether the object is gone already: finalizers may hold it. Fails with 409 if it no
    /// longer meets the preconditions (`uid`, `resourceVersion`).
    pub async fn try_delete(
        &self,
        path: &str,
        preconditions: Value,
        dependents: PropagationPolicy,
    ) -> Result<bool> {
        let options = json!({"preconditions": preconditions, "propagationPolicy": dependents});
        let answer = self.write(Method::DELETE, path, JSON, &options, Mode::Write);
        match answer.await {
            Err(error) if ApiError::has_code(&error, 404) => Ok(true),
            answer => Ok(answer?["metadata"]["deletionTimestamp"].is_null()),
        }
    }

    pub(super) async fn read(&self, path: &str, accept: &str) -> Result<Vec<u8>> {
        let call = Call {
            method: Method::GET,
            path,
            accept,
            body: None,
            writes: false,
        };
        self.call(call).await
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
        mode: Mode,
    ) -> Result<Value> {
        let call = Call {
            method,
            path,
            accept: JSON,
            body: Some((content_type, body)),
            writes: mode == Mode::Write,
        };
        serde_json::from_slice(&self.call(call).await?)
            .context("the API server's answer is not JSON")
    }

    async fn list_as(&self, path: &str, label_selector: &str, accept: &str) -> Result<Vec<Listed>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Value,
            items: Option<Vec<Box<RawValue>>>,
        }
        let mut items = Vec::new();
        let mut next = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .append_pair("labelSelector", label_selector)
                .append_pair("limit", &PAGE_SIZE.to_string())
                .append_pair("continue", &next)
                .finish();
            let page: Page =
                serde_json::from_slice(&self.read(&format!("{path}?{query}"), accept).await?)?;
            for item in page.items.unwrap_or_default() {
                items.push(Listed::new(item)?);
            }
            match page.metadata["continue"].as_str() {
                Some(token) if !token.is_empty() => token.clone_into(&mut next),
                _ => return Ok(items),
            }
        }
    }
}
