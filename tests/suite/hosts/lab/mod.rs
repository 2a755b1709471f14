//! Hosts made of Linux namespaces, which stackctl reaches through a real sshd and changes with its own
//! scripts. kubeadm, etcd and the control plane are real. systemctl, the container runtime and the
//! kubelet are stand-ins, and so is a wrapper around kubeadm: the Python files here say how.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::{Outcome, Project, programs};

pub(super) const OLD_VERSION: &str = "1.33.4";
pub(super) const VERSION: &str = "1.34.3";
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/hosts/lab");

pub(super) struct Lab {
    /// The stack.
    pub project: Project,
    keeper: RefCell<(Child, BufReader<ChildStdout>)>,
    folder: TempDir,
}

/// A program or folder of Debian's that conda-forge lacks, or has only an old version of.
pub(super) fn debian(path: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("debian-programs");
        if !folder.join("complete").exists() {
            Outcome::of(Command::new(format!("{HERE}/debian-programs")).arg(&folder)).exits(0);
        }
        folder
    });
    FOLDER.join(path)
}

impl Lab {
    pub(super) fn start(hosts: &[u8]) -> Self {
        let etcd = programs::folder_of("etcd").join("bin");
        Self::with(
            hosts,
            &["etcd", "etcdctl"].map(|name| (name, etcd.join(name))),
        )
    }

    /// With a real keepalived, containerd's own reading of its settings, and etcd 3.5 with etcdutl.
    pub(super) fn with_debians_programs(hosts: &[u8]) -> Self {
        let mut real = vec![
            ("keepalived", debian("usr/sbin/keepalived")),
            ("debian", debian("")),
        ];
        let others = ["etcd", "etcdctl", "etcdutl", "containerd"];
        real.extend(others.map(|name| (name, debian("usr/bin").join(name))));
        Self::with(hosts, &real)
    }

    fn with(hosts: &[u8], real: &[(&str, PathBuf)]) -> Self {
        let folder = TempDir::new().unwrap();
        let links = folder.path().join("real");
        std::fs::create_dir(&links).unwrap();
        let link = |name: &str, target: PathBuf| symlink(target, links.join(name)).unwrap();
        for version in [OLD_VERSION, VERSION] {
            let package = programs::package("kubernetes-server", version);
            link(&format!("v{version}"), package.join("bin"));
        }
        for name in ["sshd", "ssh-keygen"] {
            link(
                name,
                programs::package("openssh", "10.5p1")
                    .join("bin")
                    .join(name),
            );
        }
        link("kubectl", programs::program("kubectl"));
        real.iter()
            .for_each(|(name, path)| link(name, path.clone()));

        let mut keeper = Command::new(programs::package("pyyaml", "6.0.3").join("bin/python"))
            .arg(format!("{HERE}/lab.py"))
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(keeper.stdout.take().unwrap());
        let lab = Self {
            project: Project::empty(),
            keeper: RefCell::new((keeper, answers)),
            folder,
        };
        hosts.iter().for_each(|host| lab.switch("on", *host));
        lab
    }

    /// One of lab.py's commands, such as `off`.
    pub(super) fn switch(&self, verb: &str, host: u8) {
        let (keeper, answers) = &mut *self.keeper.borrow_mut();
        writeln!(keeper.stdin.as_mut().unwrap(), "{verb} {host}").unwrap();
        let answer = answers.lines().next();
        assert!(answer.is_some(), "the lab failed at `{verb} {host}`");
    }

    /// Those with which any platform reaches these hosts.
    pub(super) fn settings(&self) -> String {
        let folder = self.folder.path().display();
        format!(
            r#"network = "bridge"
            ssh_config_file = "{folder}/ssh_config"
            release_folder = "{folder}/releases"
            kubeadm_patches = {{ ClusterConfiguration = {{ encryptionAlgorithm = "ECDSA-P256" }} }}"#
        )
    }

    /// The `release_folder`.
    pub(super) fn releases(&self) -> PathBuf {
        self.folder.path().join("releases")
    }

    /// The hosts are `cp-N` and `node-N`, at 10.99.0.N.
    pub(super) fn configure(&self, controllers: &[u8], workers: &[u8], settings: &str) {
        let settings = format!("{}\n{settings}", self.settings());
        let config = super::world::config(controllers, workers, &settings);
        (self.project).write("stack.hcl", config.replace("192.0.2.", "10.99.0."));
    }

    /// Applies, and sees that nothing is left to do.
    #[track_caller]
    pub(super) fn apply(&self, flags: &str) -> Outcome {
        let outcome = self
            .project
            .succeeds(&format!("cluster apply --confirm {flags}"));
        self.project.succeeds("cluster plan --detailed-exitcode");
        outcome
    }

    /// A shell command on a host, where `k` is kubectl with the administrator's rights.
    pub(super) fn command(&self, host: u8, script: &str) -> Command {
        let script =
            format!("k() {{ kubectl --kubeconfig /etc/kubernetes/admin.conf \"$@\"; }}\n{script}");
        let mut command = Command::new(self.folder.path().join("enter"));
        command.args([&host.to_string(), "bash", "-ec", &script]);
        command
    }

    #[track_caller]
    pub(super) fn run(&self, host: u8, script: &str) -> String {
        let outcome = Outcome::of(&mut self.command(host, script)).exits(0);
        outcome.stdout.trim().to_owned()
    }

    /// The next call of a stand-in whose command line holds this text fails.
    pub(super) fn fail_once(&self, call: &str) {
        std::fs::write(self.folder.path().join("fail"), call).unwrap();
    }

    /// The stand-ins' calls since this was last asked, a line each, such as `host1 kubeadm init ...`.
    pub(super) fn calls(&self) -> Calls {
        let file = self.folder.path().join("calls");
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        std::fs::write(file, "").unwrap();
        let version = regex::Regex::new(r" v1\.\d+\.\d+ ").unwrap();
        Calls(version.replace_all(&text, " ").into_owned())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // This closes its input, which ends every process of the lab.
        let _ = self.keeper.get_mut().0.wait();
    }
}

pub(super) struct Calls(String);

impl Calls {
    #[track_caller]
    pub(super) fn include_in_order(&self, expected: &[&str]) -> &Self {
        let mut lines = self.0.lines();
        for call in expected {
            let found = lines.any(|line| line.starts_with(call));
            assert!(found, "no {call:?} at its place in:\n{}", self.0);
        }
        self
    }

    #[track_caller]
    pub(super) fn lack(&self, unwanted: &str) -> &Self {
        assert!(!self.0.contains(unwanted), "{unwanted:?} in:\n{}", self.0);
        self
    }

    /// Every script that changes a host calls one of these.
    #[track_caller]
    pub(super) fn changed_nothing(&self) {
        self.lack("systemctl").lack("kubeadm").lack("ctr");
    }
}
