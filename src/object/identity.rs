use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub api_group: String,
    pub kind: String,
}

impl fmt::Display for GroupKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api_group.as_str() {
            "" => formatter.write_str(&self.kind),
            group => write!(formatter, "{}.{group}", self.kind),
        }
    }
}

/// What makes two objects the same one. The API version is no part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    pub api_group: String,
    pub kind: String,
    /// Empty for a cluster-wide object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(api_group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_group: api_group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind {
            api_group: self.api_group.clone(),
            kind: self.kind.clone(),
        }
    }

    pub fn is(&self, api_group: &str, kind: &str) -> bool {
        self.kind == kind && self.api_group == api_group
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(formatter, "{} {}", self.kind, self.name),
            namespace => write!(formatter, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// A manifest, with the identity that it states.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub id: ObjectId,
    /// Shared, as many clusters may use one file.
    pub body: Arc<Value>,
    /// The paths of the fields that depend on a secret.
    pub sensitive: Vec<String>,
}

impl Object {
    pub fn new(body: Value) -> Result<Self> {
        if !body.is_object() {
            bail!(
                "this is not a Kubernetes object, which is a mapping with `apiVersion`, `kind` and `metadata`"
            );
        }
        let required = |value: &Value, field: &str| match value {
            Value::String(text) if !text.is_empty() => Ok(text.clone()),
            Value::Null | Value::String(_) => bail!("the object has no `{field}`"),
            _ => bail!("the object's `{field}` is not a string; put it in quotes"),
        };
        let api_version = required(&body["apiVersion"], "apiVersion")?;
        let metadata = &body["metadata"];
        let id = ObjectId {
            api_group: api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group)
                .to_owned(),
            kind: required(&body["kind"], "kind")?,
            name: match is_unnamed_hook(&body) {
                true => required(&metadata["generateName"], "metadata.generateName")?,
                false => required(&metadata["name"], "metadata.name")?,
            },
            namespace: match &metadata["namespace"] {
                unset if unset.is_null() || unset == "" => String::new(),
                namespace => required(namespace, "metadata.namespace")?,
            },
        };
        Ok(Self {
            id,
            body: Arc::new(body),
            sensitive: Vec::new(),
        })
    }

    pub fn body_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.body)
    }

    /// The objects of one YAML document: itself, or the items of a `List` or a `RoleList`.
    pub fn from_document(mut document: Value) -> Result<Vec<Self>> {
        let item_kind = document["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"));
        let Some(item_kind) = item_kind
            .filter(|kind| kind.is_empty() || document.get("items").is_some())
            .map(str::to_owned)
        else {
            return Ok(vec![Self::new(document)?]);
        };
        let items = match document["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => bail!("the `items` of a {item_kind}List must be a list of objects"),
        };
        let mut objects = Vec::new();
        for mut item in items {
            if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                fields.entry("kind").or_insert(item_kind.as_str().into());
                fields
                    .entry("apiVersion")
                    .or_insert(document["apiVersion"].clone());
            }
            objects.extend(Self::from_document(item)?);
        }
        Ok(objects)
    }

    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].as_str().unwrap_or_default()
    }

    /// Gives the object `default` if its kind is namespaced and it names none, and takes the
    /// namespace away if its kind is not, as the API server would.
    pub fn settle_namespace(&mut self, namespaced: bool, default: &str) {
        let Some(metadata) = Arc::make_mut(&mut self.body)["metadata"].as_object_mut() else {
            return;
        };
        if !namespaced {
            metadata.remove("namespace");
            self.id.namespace.clear();
        } else if self.id.namespace.is_empty() {
            metadata.insert("namespace".into(), default.into());
            default.clone_into(&mut self.id.namespace);
        }
    }

    /// For a CustomResourceDefinition: the API versions that it serves.
    pub fn defined_api_versions(&self) -> Vec<String> {
        let spec = &self.body["spec"];
        let versions = spec["versions"].as_array().into_iter().flatten();
        versions
            .filter(|version| version["served"] != false)
            .filter_map(|version| {
                Some(format!(
                    "{}/{}",
                    spec["group"].as_str()?,
                    version["name"].as_str()?
                ))
            })
            .collect()
    }

    /// For a CustomResourceDefinition: the kind that it defines, and whether that is namespaced.
    pub fn defined_kind(&self) -> Option<(GroupKind, bool)> {
        let spec = Some(&self.body["spec"]).filter(|_| self.id.is_definition())?;
        let kind = GroupKind {
            api_group: spec["group"].as_str()?.to_owned(),
            kind: spec["names"]["kind"].as_str()?.to_owned(),
        };
        Some((kind, spec["scope"] != "Cluster"))
    }
}

/// A hook may get a new name each time that it runs. Until then it goes by the prefix.
pub fn is_unnamed_hook(body: &Value) -> bool {
    let metadata = &body["metadata"];
    is_hook(body) && metadata["name"].is_null() && !metadata["generateName"].is_null()
}

pub fn is_hook(body: &Value) -> bool {
    let annotations = &body["metadata"]["annotations"];
    [super::hook::HELM, super::hook::ARGO]
        .iter()
        .any(|it| !annotations[it].is_null())
}

/// The objects in a YAML stream.
pub fn parse(yaml: &str) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for document in crate::yaml::documents(yaml)? {
        if !document.is_null() {
            objects.extend(Object::from_document(document)?);
        }
    }
    Ok(objects)
}
