//! Plain requests to a test's API server. They spare starting kubectl for each.

use std::path::Path;
use std::sync::LazyLock;

use http::Method;
use kube::config::{Config, Kubeconfig};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// As kubectl names them, with their paths. `@` is the namespace.
const COLLECTIONS: [(&str, &str); 9] = [
    ("configmap", "/api/v1/namespaces/@/configmaps"),
    ("secret", "/api/v1/namespaces/@/secrets"),
    ("service", "/api/v1/namespaces/@/services"),
    ("pod", "/api/v1/namespaces/@/pods"),
    ("pvc", "/api/v1/namespaces/@/persistentvolumeclaims"),
    ("deployment", "/apis/apps/v1/namespaces/@/deployments"),
    ("job", "/apis/batch/v1/namespaces/@/jobs"),
    ("lease", "/apis/coordination.k8s.io/v1/namespaces/@/leases"),
    ("namespace", "/api/v1/namespaces"),
];

/// `None` for all but the most used kinds.
pub(super) fn collection(kind: &str, namespace: &str) -> Option<String> {
    let kind = kind.strip_suffix('s').unwrap_or(kind);
    let (_, path) = COLLECTIONS.iter().find(|it| it.0 == kind)?;
    Some(path.replace('@', namespace))
}

pub(super) struct Api(kube::Client);

impl Api {
    pub(super) fn connect(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        Self(run(async {
            let options = Default::default();
            let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
            let mut config = config.unwrap();
            config.proxy_url = None;
            config.try_into().unwrap()
        }))
    }

    /// `Null` if there is nothing at that path.
    #[track_caller]
    pub(super) fn send(&self, method: Method, path: &str) -> Value {
        let request = http::Request::builder().method(method).uri(path);
        let (client, request) = (self.0.clone(), request.body(Vec::new()).unwrap());
        match run(async move { client.request(request).await }) {
            Ok(answer) => answer,
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            Err(error) => panic!("{path}: {error}"),
        }
    }
}

/// On a thread of its own, so that an async test can call this too.
fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).enable_all().build().unwrap()
    });
    futures::executor::block_on(RUNTIME.spawn(work)).unwrap()
}
