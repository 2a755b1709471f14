//! Requests to the API server from this process, since starting kubectl takes far longer.

use http::header::CONTENT_TYPE;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::Server;

pub(super) const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(super) const JSON: &str = "application/json";

/// The server's answer, or its message if it refuses.
pub(super) type Answer = Result<Value, String>;

pub(super) struct Api {
    client: kube::Client,
    runtime: Runtime,
}

impl Api {
    pub(super) fn of(server: &Server) -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(server.kubeconfig()).unwrap();
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(file, &options);
            let mut config = config.await.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self { client, runtime }
    }

    pub(super) fn send(&self, method: &str, url: &str, body: Option<(&str, &Value)>) -> Answer {
        let request = http::Request::builder().method(method).uri(url);
        let request = match body {
            Some((media_type, body)) => request
                .header(CONTENT_TYPE, media_type)
                .body(body.to_string().into_bytes().into()),
            None => request.body(Vec::new().into()),
        };
        self.runtime.block_on(async {
            let response = self.client.send(request.unwrap()).await.unwrap();
            let is_success = response.status().is_success();
            let bytes = response.into_body().collect_bytes().await.unwrap();
            let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            match is_success {
                true => Ok(answer),
                false => Err(answer["message"].as_str().unwrap_or("not found").into()),
            }
        })
    }

    pub(super) fn get(&self, url: &str) -> Answer {
        self.send("GET", url, None)
    }

    pub(super) fn delete(&self, url: &str) -> Answer {
        self.send("DELETE", url, None)
    }

    /// A server-side apply. `manager` may be followed by more of the query.
    pub(super) fn apply(&self, namespace: &str, object: &Value, manager: &str) -> Answer {
        let url = url(namespace, object) + "?force=true&fieldManager=" + manager;
        self.send("PATCH", &url, Some((APPLY_PATCH, object)))
    }
}

pub(super) fn is_namespaced(object: &Value) -> bool {
    let others = [
        "Namespace",
        "CustomResourceDefinition",
        "PersistentVolume",
        "StorageClass",
    ];
    others.iter().all(|kind| object["kind"] != *kind)
}

/// Where the objects of this one's kind are.
pub(super) fn collection(namespace: &str, object: &Value) -> String {
    let mut url = match object["apiVersion"].as_str().unwrap() {
        "v1" => "/api/v1".to_owned(),
        version => format!("/apis/{version}"),
    };
    if is_namespaced(object) {
        url += &format!("/namespaces/{namespace}");
    }
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    format!("{url}/{kind}{ending}")
}

pub(super) fn url(namespace: &str, object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap();
    format!("{}/{name}", collection(namespace, object))
}
