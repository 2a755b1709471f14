//! What Helm sees of a cluster while it renders: a small API server on loopback that can only be
//! read. It lists the APIs that the cluster will have, and passes each `lookup` on to the real one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::chance::Counter;
use crate::kubernetes::{Api, ApiError, Client};
use crate::object::ObjectId;

const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const LONGEST_REQUEST: u64 = 16 << 10;

/// One thing that a chart looked up.
#[derive(Clone)]
pub struct Lookup {
    pub path: String,
    /// The name is empty for a list. `None` for an API that the cluster does not serve.
    pub id: Option<ObjectId>,
    /// `None` if there was no such thing.
    pub found: Option<Value>,
}

impl Lookup {
    pub async fn read(client: &Client, path: &str) -> Result<Option<Value>> {
        let text = match client.get_text(path).await {
            Err(error) if ApiError::has_code(&error, 404) => return Ok(None),
            Err(error) if path.contains("/secrets") && client.does_without(&error) => {
                return Ok(None);
            }
            answer => answer?,
        };
        let mut found: Value = serde_json::from_str(&text)?;
        // A list's version is that of the whole cluster.
        if found["items"].is_array() {
            found["metadata"] = json!({});
        }
        Ok(Some(found))
    }

    /// The objects that it found, without what changes by itself.
    pub fn lasting_objects(&self) -> Vec<Value> {
        let items = self.found.as_ref().and_then(|it| it["items"].as_array());
        let mut objects = items.map_or(self.found.as_slice(), Vec::as_slice).to_vec();
        for object in &mut objects {
            for pointer in [
                "/metadata/resourceVersion",
                "/metadata/managedFields",
                "/status/conditions",
                "/status/images",
            ] {
                object.pointer_mut(pointer).map(Value::take);
            }
        }
        objects
    }
}

pub struct View<'a> {
    /// As `/version` gives it.
    pub version: Value,
    pub apis: Vec<Api>,
    /// Without one, `lookup` finds nothing.
    pub client: Option<&'a Client>,
    pub lookups: RefCell<BTreeMap<String, Lookup>>,
}

/// Other users of this machine can reach the port, so each path starts with a secret.
pub(super) struct Endpoint {
    listener: TcpListener,
    prefix: String,
    draws: RefCell<Counter>,
}

impl Endpoint {
    pub(super) async fn open() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await;
        Ok(Self {
            listener: listener.context("cannot listen on loopback, for Helm")?,
            prefix: format!("/{}", hex::encode(crate::random::bytes::<16>()?)),
            draws: RefCell::default(),
        })
    }

    pub(super) fn kubeconfig(&self) -> Result<Value> {
        let server = format!("http://{}{}", self.listener.local_addr()?, self.prefix);
        Ok(json!({
            "clusters": [{"name": "view", "cluster": {"server": server}}],
            "contexts": [{"name": "view", "context": {"cluster": "view"}}],
            "current-context": "view",
        }))
    }

    /// Never ends.
    pub(super) async fn serve(&self, view: &View<'_>) {
        let connections = stream::repeat(()).then(|()| self.listener.accept());
        let answers = connections.for_each_concurrent(None, async |accepted| {
            // Helm reports a connection that fails.
            if let Ok((connection, _)) = accepted {
                let _ = self.exchange(connection, view).await;
            }
        });
        answers.await;
    }

    async fn exchange(&self, mut connection: TcpStream, view: &View<'_>) -> Result<()> {
        let mut head = BufReader::new((&mut connection).take(LONGEST_REQUEST)).lines();
        let request = head.next_line().await?.unwrap_or_default();
        while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let target = request.strip_prefix("GET ");
        let path = target.and_then(|target| target.strip_prefix(&self.prefix));
        let (code, content_type, body) = match path.and_then(|it| it.split([' ', '?']).next()) {
            Some(path) => {
                let drawn = self.draws.borrow_mut().answer(path, view);
                match drawn {
                    Some(drawn) => (200, JSON, drawn),
                    None => view.answer(path).await,
                }
            }
            None => failure(403, "only reads by Helm are served here"),
        };
        let body = body.to_string();
        let answer = format!(
            "HTTP/1.1 {code} -\r\ncontent-type: {content_type}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        Ok(connection.write_all(answer.as_bytes()).await?)
    }
}

type Answer = (u16, &'static str, Value);

impl View<'_> {
    async fn answer(&self, path: &str) -> Answer {
        match path {
            "/version" => return (200, JSON, self.version.clone()),
            "/api" | "/apis" => return (200, DISCOVERY, self.groups(path == "/api")),
            _ => {}
        }
        let parts: Vec<_> = path.split('/').skip(1).collect();
        let (api_version, rest) = match parts.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return failure(404, "not found"),
        };
        let mut apis = (self.apis.iter()).filter(|api| api.resource.api_version == api_version);
        let (namespace, plural, name) = match rest {
            [] => {
                let resources: Vec<_> = apis.map(|Api { kind, resource }| {
                    json!({"name": resource.plural, "kind": kind, "namespaced": resource.namespaced})
                }).collect();
                if resources.is_empty() && self.client.is_some() {
                    return self.look_up(path, None).await;
                }
                let list = json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources});
                return (200, JSON, list);
            }
            ["namespaces", namespace, plural, name @ ..] => (*namespace, plural, name),
            [plural, name @ ..] => ("", plural, name),
        };
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let api = apis.find(|api| api.resource.plural == *plural);
        let id = api.map(|api| ObjectId::new(group, &api.kind, namespace, &name.concat()));
        self.look_up(path, id).await
    }

    /// A chart that asks twice gets one answer.
    async fn look_up(&self, path: &str, id: Option<ObjectId>) -> Answer {
        let known = self.lookups.borrow().get(path).map(|it| it.found.clone());
        let found = match (known, self.client) {
            (Some(found), _) => found,
            (None, None) => None,
            (None, Some(client)) => match Lookup::read(client, path).await {
                Ok(found) => found,
                Err(error) => {
                    let code = ApiError::of(&error).map_or(500, |answer| answer.code);
                    return failure(code, &format!("{error:#}"));
                }
            },
        };
        let lookup = Lookup {
            path: path.to_owned(),
            id,
            found: found.clone(),
        };
        self.lookups.borrow_mut().insert(path.to_owned(), lookup);
        let missing = || failure(404, "the server could not find the requested resource");
        found.map_or_else(missing, |found| (200, JSON, found))
    }

    /// Aggregated discovery, of the core group or of all others.
    fn groups(&self, core: bool) -> Value {
        let mut groups: BTreeMap<&str, BTreeMap<&str, Vec<Value>>> = BTreeMap::new();
        for Api { kind, resource } in &self.apis {
            let api_version = resource.api_version.as_str();
            let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
            let scope = if resource.namespaced {
                "Namespaced"
            } else {
                "Cluster"
            };
            let response = json!({"group": group, "version": version, "kind": kind});
            let listed =
                json!({"resource": resource.plural, "responseKind": response, "scope": scope});
            if group.is_empty() == core {
                groups
                    .entry(group)
                    .or_default()
                    .entry(version)
                    .or_default()
                    .push(listed);
            }
        }
        let items = groups.into_iter().map(|(name, versions)| {
            let listed = |(version, resources)| json!({"version": version, "resources": resources});
            json!({"metadata": {"name": name}, "versions": versions.into_iter().map(listed).collect::<Value>()})
        });
        json!({"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items.collect::<Value>()})
    }
}

fn failure(code: u16, message: &str) -> Answer {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message});
    (code, JSON, status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_answers_only_reads_and_only_under_its_secret() {
        let endpoint = Endpoint::open().await.unwrap();
        let view = View {
            version: json!({"gitVersion": "v1.2.3"}),
            apis: Vec::new(),
            client: None,
            lookups: RefCell::default(),
        };
        let ask = async |request: String| {
            let address = endpoint.listener.local_addr().unwrap();
            let mut connection = TcpStream::connect(address).await.unwrap();
            let request = format!("{request} HTTP/1.1\r\n\r\n");
            connection.write_all(request.as_bytes()).await.unwrap();
            let mut answer = String::new();
            connection.read_to_string(&mut answer).await.unwrap();
            answer[9..12].to_owned()
        };
        let asking = async {
            let prefix = &endpoint.prefix;
            assert_eq!(ask(format!("GET {prefix}/version")).await, "200");
            assert_eq!(ask("GET /version".into()).await, "403");
            assert_eq!(ask(format!("DELETE {prefix}/api/v1/pods")).await, "403");
        };
        tokio::select! {
            () = endpoint.serve(&view) => unreachable!(),
            () = asking => {}
        }
    }
}
