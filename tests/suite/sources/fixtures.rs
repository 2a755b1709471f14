//! Stacks with a cache of their own, and the servers that they fetch from.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::support::{Outcome, Project, Server, http, programs};

/// The `Authorization` of reader:open sesame
pub(super) const READER: &str = "Basic cmVhZGVyOm9wZW4gc2VzYW1l";

/// A stack that sees nothing of the developer's cache, keys or settings.
pub(super) struct Team {
    project: Project,
    pub home: Project,
}

impl Deref for Team {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Team {
    pub(super) fn new(components: &str) -> Self {
        let team = Self {
            project: Project::empty(),
            home: Project::empty(),
        };
        team.configure(components);
        team
    }

    pub(super) fn configure(&self, components: &str) {
        self.write(
            "stack.hcl",
            format!("cluster \"self-managed\" {{\n{components}\n}}\n"),
        );
    }

    /// Aims the stack at a test's control plane.
    pub(super) fn configure_for(&self, server: &Server, components: &str) {
        server.configure(self, components);
    }

    pub(super) fn empty_the_cache(&self) {
        std::fs::remove_dir_all(self.home.path("cache")).unwrap();
    }

    pub(super) fn command(&self, arguments: &str) -> Command {
        let mut command = self.project.command(arguments);
        self.isolate(&mut command);
        command
    }

    fn isolate(&self, command: &mut Command) {
        let inherited = programs::search_path();
        let folders = [self.home.path("bin")]
            .into_iter()
            .chain(std::env::split_paths(&inherited));
        command
            .env("PATH", std::env::join_paths(folders).unwrap())
            .env("HOME", self.home.root())
            .env("XDG_CONFIG_HOME", self.home.path("config"))
            .env("XDG_CACHE_HOME", self.home.path("other-caches"))
            .env("STACKCTL_CACHE_DIR", self.home.path("cache"));
    }

    #[track_caller]
    pub(super) fn succeeds(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments)).exits(0)
    }

    #[track_caller]
    pub(super) fn fails(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments)).exits(1)
    }

    /// What `component render-manifest` prints.
    #[track_caller]
    pub(super) fn objects(&self, arguments: &str) -> Vec<Value> {
        let printed = self.succeeds(&format!("component render-manifest {arguments}"));
        stackctl::yaml::documents(&printed.stdout).unwrap()
    }

    /// `data.value` of each object.
    #[track_caller]
    pub(super) fn values(&self, arguments: &str) -> Vec<String> {
        let value = |object: &Value| object["data"]["value"].as_str().unwrap_or("-").to_owned();
        self.objects(arguments).iter().map(value).collect()
    }

    /// Runs another program as this team's user, in the stack's folder.
    #[track_caller]
    pub(super) fn tool(&self, program: &str, arguments: &str) -> String {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.root());
        self.isolate(&mut command);
        Outcome::of(&mut command).exits(0).stdout
    }

    /// From now on, notes the arguments of each call of the program.
    pub(super) fn watch(&self, program: &str) {
        let real = which::which_in(program, Some(programs::search_path()), ".").unwrap();
        let log = self.home.write("calls", "").path("calls");
        let name = format!("bin/{program}");
        let script = format!("#!/bin/sh\necho {program} \"$@\" >> {log:?}\nexec {real:?} \"$@\"\n");
        let wrapper = self.home.write(&name, script).path(&name);
        std::fs::set_permissions(wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The calls since the last look.
    pub(super) fn calls(&self) -> String {
        let calls = self.home.read("calls");
        self.home.write("calls", "");
        calls
    }
}

pub(super) fn config_map(name: &str, value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: '{value}'\n"
    )
}

pub(super) fn component(name: &str, source: &str, settings: &str) -> String {
    format!("component \"{name}\" {{\n source = \"{source}\"\n {settings}\n}}\n")
}

/// A chart of one ConfigMap. `more` goes into its Chart.yaml.
pub(super) fn write_chart(project: &Project, folder: &str, version: &str, value: &str, more: &str) {
    let name = folder.rsplit('/').next().unwrap();
    let definition = format!("apiVersion: v2\nname: {name}\nversion: {version}\n{more}");
    project
        .write(&format!("{folder}/Chart.yaml"), definition)
        .write(
            &format!("{folder}/templates/all.yaml"),
            config_map("{{ .Release.Name }}-{{ .Chart.Name }}", value),
        );
}

/// Each file under a folder, as its path and its content.
pub(super) fn files_under(folder: &Path) -> Vec<(String, String)> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let read = |entry: walkdir::DirEntry| {
        let content = String::from_utf8_lossy(&std::fs::read(entry.path()).ok()?).into_owned();
        Some((
            entry
                .path()
                .strip_prefix(folder)
                .ok()?
                .display()
                .to_string(),
            content,
        ))
    };
    entries.filter_map(read).collect()
}

/// Serves a folder, which is also a chart repository. Under `/private/` the same takes [`READER`].
pub(super) struct Site {
    pub files: Team,
    pub host: String,
    requests: Arc<AtomicUsize>,
    _listener: http::Listener,
}

impl Site {
    pub(super) fn start() -> Self {
        let files = Team::new("");
        let (root, requests) = (files.root().to_owned(), Arc::new(AtomicUsize::new(0)));
        let counted = requests.clone();
        let listener = http::serve(move |exchange| {
            counted.fetch_add(1, Ordering::SeqCst);
            let path = exchange.path.split('?').next().unwrap().to_owned();
            let private = path.strip_prefix("/private");
            match std::fs::read(root.join(&private.unwrap_or(&path)[1..])) {
                _ if private.is_some() && exchange.header("authorization") != READER => {
                    exchange.respond(401, &[("www-authenticate", "Basic realm=\"site\"")], "");
                }
                Ok(content) => exchange.respond(200, &[], content),
                Err(_) => exchange.respond(404, &[], ""),
            }
        });
        Self {
            files,
            host: format!("127.0.0.1:{}", listener.port),
            requests,
            _listener: listener,
        }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    /// This same server, by an address that does not count as loopback.
    pub(super) fn exposed_url(&self) -> String {
        self.url().replace("127.0.0.1", "0.0.0.0")
    }

    pub(super) fn publish(&self, name: &str, version: &str, value: &str) {
        write_chart(&self.files, name, version, value, "");
        self.files.tool("helm", &format!("package {name}"));
        self.files.tool("helm", "repo index .");
    }

    /// How many came since the last look.
    pub(super) fn requests(&self) -> usize {
        self.requests.swap(0, Ordering::SeqCst)
    }
}

/// A real OCI registry, in memory.
pub(crate) struct Registry {
    pub host: String,
    server: std::process::Child,
}

impl Registry {
    pub(crate) fn start() -> Self {
        use std::io::BufRead;
        let mut server = Command::new(programs::package("crane", "0.21.6").join("bin/crane"))
            .args(["registry", "serve", "--address", "127.0.0.1:0"])
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = std::io::BufReader::new(server.stderr.take().unwrap()).lines();
        let announcement = log.next().unwrap().unwrap();
        std::thread::spawn(move || log.count());
        let port: u16 = announcement
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .expect(&announcement);
        Self {
            host: format!("127.0.0.1:{port}"),
            server,
        }
    }

    /// Pushes an archive that `site` has published.
    pub(super) fn push(&self, site: &Site, archive: &str) {
        (site.files).tool(
            "helm",
            &format!("push --plain-http {archive} oci://{}/charts", self.host),
        );
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

/// A git repository with the branch `main`.
pub(super) struct Repository(Team);

impl Deref for Repository {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.0
    }
}

impl Repository {
    pub(super) fn new() -> Self {
        let team = Team::new("");
        team.home.write(
            ".gitconfig",
            "[user]\nname = test\nemail = test@example.com\n",
        );
        team.tool("git", "init --initial-branch=main");
        Self(team)
    }

    /// Commits all files, and sets or moves the tag. Gives the commit.
    pub(super) fn release(&self, tag: &str) -> String {
        self.tool("git", "add --all");
        self.tool("git", "commit --allow-empty --message=change");
        self.tool(
            "git",
            &format!("tag --force --annotate --message=release {tag}"),
        );
        self.tool("git", "rev-parse HEAD").trim().to_owned()
    }

    pub(super) fn url(&self) -> String {
        reqwest::Url::from_file_path(self.root()).unwrap().into()
    }

    pub(super) fn address(&self, folder: &str, reference: &str) -> String {
        format!("git::{}//{folder}?ref={reference}", self.url())
    }
}
