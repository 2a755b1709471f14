//! Real control planes for tests that treat them as `self-managed` clusters. Starting one takes
//! seconds, so they are lent to one test after another.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, Once, OnceLock};

use http::Method;
use serde_json::Value;

use super::api::{self, Api};
use super::{Outcome, Project, programs};

const MOST_SERVERS: usize = 4;

/// Unlike on a plain `local` cluster, webhooks are called and requests are logged.
const CONFIG: &str = r#"
cluster "local" {
  api_server_flags = [
    "--disable-admission-plugins=",
    "--audit-policy-file=${abspath("audit-policy.yaml")}",
    "--audit-log-path=${abspath("audit.log")}",
  ]
}"#;

const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - { level: None, users: ['system:apiserver', 'system:kube-controller-manager'] }
  - level: Metadata
";

struct Pool {
    idle: Vec<Project>,
    lent: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    lent: 0,
});
static RETURNED: Condvar = Condvar::new();

pub(crate) struct Server {
    home: Option<Project>,
    api: OnceLock<Api>,
    is_pooled: bool,
    /// A name that no other test uses, for a namespace or anything cluster-wide.
    pub namespace: String,
}

/// One request, as the API server logged it.
#[derive(Debug)]
pub(crate) struct Request {
    pub verb: String,
    pub path: String,
    pub agent: String,
}

impl Request {
    pub(crate) fn writes(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && !self.path.contains("dryRun=")
    }
}

impl Server {
    pub(crate) fn borrow() -> Self {
        Self::lend(true)
    }

    /// One that no other test has used or will use, for a test that looks at all of it.
    pub(crate) fn fresh() -> Self {
        Self::lend(false)
    }

    fn lend(is_pooled: bool) -> Self {
        static STOP_AT_EXIT: Once = Once::new();
        static BORROWED: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn stop_all() {
            // This thread's own variables are gone by now.
            let _ = std::thread::spawn(|| POOL.lock().unwrap().idle.clear()).join();
        }
        // SAFETY: the handler is a plain function, and statics outlive it.
        STOP_AT_EXIT.call_once(|| assert_eq!(unsafe { nix::libc::atexit(stop_all) }, 0));

        let mut pool = RETURNED
            .wait_while(POOL.lock().unwrap(), |pool| pool.lent >= MOST_SERVERS)
            .unwrap();
        pool.lent += 1;
        let mut server = Self {
            home: pool.idle.pop_if(|_| is_pooled),
            api: OnceLock::new(),
            is_pooled,
            namespace: format!("test-{}", BORROWED.fetch_add(1, Ordering::Relaxed)),
        };
        drop(pool);
        if server.home.is_none() {
            let home = Project::new(CONFIG);
            home.write("audit-policy.yaml", AUDIT_POLICY);
            home.succeeds("cluster apply --confirm --skip-components");
            server.home = Some(home);
        } else {
            for kind in ["configmaps", "secrets", "leases"] {
                let path = api::collection(kind, "stackctl-system").unwrap();
                server.api().send(Method::DELETE, &path);
            }
        }
        server
    }

    fn api(&self) -> &Api {
        self.api.get_or_init(|| Api::connect(&self.kubeconfig()))
    }

    /// The stack that runs the control plane.
    pub(crate) fn home(&self) -> &Project {
        self.home.as_ref().unwrap()
    }

    /// Stops it, for a test that has left it unfit for the next.
    pub(crate) fn discard(mut self) {
        self.home = None;
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.home().path(".stackctl/default/auth/kubeconfig")
    }

    /// A stack with one `self-managed` cluster. In `components`, `NAMESPACE` stands for this test's.
    pub(crate) fn project(&self, components: &str) -> Project {
        let project = Project::empty();
        self.configure(&project, components);
        project
    }

    pub(crate) fn configure(&self, project: &Project, components: &str) {
        let components = components.replace("NAMESPACE", &self.namespace);
        let kubeconfig = self.kubeconfig();
        project.write(
            "stack.hcl",
            format!(
                "cluster \"self-managed\" {{\n  kubeconfig = {kubeconfig:?}\n{components}\n}}\n"
            ),
        );
    }

    /// A pinned `kubectl` or `helm`, aimed at this test's namespace.
    pub(crate) fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(programs::program(program));
        command
            .args(["--namespace", &self.namespace])
            .args(shlex::split(&arguments.replace("NAMESPACE", &self.namespace)).unwrap())
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.home().root());
        command
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        Outcome::of(&mut self.command("kubectl", arguments))
            .exits(0)
            .stdout
    }

    #[track_caller]
    pub(crate) fn kubectl_with(&self, arguments: &str, input: &str) {
        let mut command = self.command("kubectl", arguments);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let input = input.replace("NAMESPACE", &self.namespace);
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        Outcome::from(child.wait_with_output().unwrap()).exits(0);
    }

    #[track_caller]
    pub(crate) fn helm(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command("helm", arguments)).exits(0)
    }

    /// An object such as `configmap/one`, or `Null` if there is none.
    #[track_caller]
    pub(crate) fn get(&self, object: &str) -> Value {
        if let Some((kind, name)) = object.split_once('/').filter(|_| !object.contains(' '))
            && let Some(collection) = api::collection(kind, &self.namespace)
        {
            let path = format!(
                "{collection}/{}",
                name.replace("NAMESPACE", &self.namespace)
            );
            let mut found = self.api().send(Method::GET, &path);
            // As kubectl shows it.
            if let Some(Value::Object(metadata)) = found.get_mut("metadata") {
                metadata.remove("managedFields");
            }
            return found;
        }
        match self
            .kubectl(&format!("get {object} --ignore-not-found --output json"))
            .as_str()
        {
            "" => Value::Null,
            json => serde_json::from_str(json).unwrap(),
        }
    }

    /// The names of the objects of a kind, sorted, without those that Kubernetes makes itself.
    #[track_caller]
    pub(crate) fn names(&self, kind: &str) -> Vec<String> {
        let mut names = match api::collection(kind, &self.namespace) {
            Some(path) => {
                let listed = self.api().send(Method::GET, &path);
                let items = listed["items"].as_array().unwrap().iter();
                Vec::from_iter(items.map(|it| it["metadata"]["name"].as_str().unwrap().into()))
            }
            None => {
                let listed = self.kubectl(&format!(
                    "get {kind} --output jsonpath={{.items[*].metadata.name}}"
                ));
                Vec::from_iter(listed.split_whitespace().map(String::from))
            }
        };
        names.retain(|name| name != "kube-root-ca.crt");
        names
    }

    /// What stackctl and Helm asked of the server while `act` ran.
    pub(crate) fn requests_during(&self, act: impl FnOnce()) -> Vec<Request> {
        // A request is logged just after its answer, so one more of ours flushes those before it.
        let log = || {
            self.api().send(Method::GET, "/version");
            self.home().read("audit.log")
        };
        let before = log().rfind('\n').map_or(0, |end| end + 1);
        act();
        let text = |event: &Value, key: &str| event[key].as_str().unwrap_or_default().to_owned();
        let after = log();
        let events = after[before..]
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let requests = events.map(|event| Request {
            verb: text(&event, "verb"),
            path: text(&event, "requestURI"),
            agent: text(&event, "userAgent").to_lowercase(),
        });
        requests
            .filter(|request| {
                request.agent.starts_with("stackctl") || request.agent.starts_with("helm")
            })
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A test that failed may have left anything behind.
        let home = self
            .home
            .take()
            .filter(|_| self.is_pooled && !std::thread::panicking());
        let mut pool = POOL.lock().unwrap();
        pool.idle.extend(home);
        pool.lent -= 1;
        RETURNED.notify_one();
    }
}
