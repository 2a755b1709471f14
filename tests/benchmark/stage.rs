//! A fresh control plane, and timing commands against it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::libc;
use serde_json::{Value, json};

use crate::support::http::{self, Listener};
use crate::support::{Project, programs};
use crate::work::NAMESPACE;

const TERRAGRUNT_VERSION: &str = "1.0.6";
const HELMFILE_VERSION: &str = "1.5.2";
pub(crate) const SERVERS: [&str; 3] = ["kube-apiserver", "etcd", "kube-controller-manager"];
/// The unit of /proc's CPU times, which is the same on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub seconds: f64,
    pub peak_megabytes: f64,
    /// Of the command and its children.
    pub cpu_seconds: f64,
    /// Of each of [`SERVERS`], while the command ran.
    pub server_cpu_seconds: [f64; 3],
}

pub(crate) struct Stage {
    pub home: Project,
    kubeconfig: PathBuf,
    _proxy: Option<Listener>,
}

impl Stage {
    pub(crate) fn without_cluster() -> Self {
        let home = Project::new("cluster \"local\" { shared = true }");
        Self {
            kubeconfig: home.path(".stackctl/default/auth/kubeconfig"),
            home,
            _proxy: None,
        }
    }

    pub(crate) fn fresh() -> Self {
        let stage = Self::without_cluster();
        stage.home.succeeds("cluster apply --confirm");
        stage.time(
            &stage.home,
            &format!("kubectl create namespace {NAMESPACE}"),
        );
        stage.settle();
        stage
    }

    pub(crate) fn server(&self) -> String {
        let text = std::fs::read_to_string(&self.kubeconfig).unwrap();
        let config = stackctl::yaml::documents(&text).unwrap().remove(0);
        let server = &config["clusters"][0]["cluster"]["server"];
        server.as_str().unwrap().to_owned()
    }

    pub(crate) fn pki(&self) -> PathBuf {
        self.home.path(".stackctl/default/terraform/pki")
    }

    /// Lets the controllers finish reacting, so that their work is not charged to the next command.
    pub(crate) fn settle(&self) {
        std::thread::sleep(Duration::from_secs(3));
    }

    /// `line` starts with `stackctl`, `kubectl`, `helmfile`, `terragrunt`, `tofu` or `curl`.
    pub(crate) fn time(&self, project: &Project, line: &str) -> Sample {
        let (program, arguments) = line.split_once(' ').unwrap();
        let path = match program {
            "stackctl" => programs::stackctl(),
            "helmfile" => programs::package(program, HELMFILE_VERSION).join("bin/helmfile"),
            "terragrunt" => programs::package(program, TERRAGRUNT_VERSION).join("bin/terragrunt"),
            "curl" => program.into(),
            _ => programs::program(program),
        };
        let log = std::fs::File::create(self.home.path("output")).unwrap();
        let mut command = Command::new(path);
        command
            .args(arguments.split(' '))
            .current_dir(project.root())
            .envs([
                ("KUBECONFIG", &self.kubeconfig),
                ("KUBE_CONFIG_PATH", &self.kubeconfig),
                ("KUBECACHEDIR", &self.home.path("kube-cache")),
            ])
            .env("PATH", programs::search_path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        // SAFETY: it does nothing. With it the child is forked, and its peak memory is not ours.
        unsafe { command.pre_exec(|| Ok(())) };
        let before = self.server_cpu_seconds();
        let started = Instant::now();
        let id = command
            .spawn()
            .map(|child| child.id().cast_signed())
            .unwrap();
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and the id is that of a child not yet waited for.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::wait4(id, &mut status, 0, &mut usage);
            usage
        };
        let seconds = started.elapsed().as_secs_f64();
        let after = self.server_cpu_seconds();
        assert_eq!(status, 0, "{line}\n{}", self.home.read("output"));
        Sample {
            seconds,
            peak_megabytes: usage.ru_maxrss as f64 / 1024.0,
            cpu_seconds: [usage.ru_utime, usage.ru_stime]
                .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
                .iter()
                .sum(),
            server_cpu_seconds: std::array::from_fn(|index| after[index] - before[index]),
        }
    }

    /// This stage's servers are those that work in its folder.
    fn server_cpu_seconds(&self) -> [f64; 3] {
        let mut seconds = [0.0; 3];
        for process in std::fs::read_dir("/proc").unwrap().flatten() {
            let link = |name| process.path().join(name).read_link().unwrap_or_default();
            if link("cwd").starts_with(self.home.root())
                && let Some(index) = SERVERS.iter().position(|name| link("exe").ends_with(name))
            {
                let stat = std::fs::read_to_string(process.path().join("stat")).unwrap();
                let user_and_system = stat.split(' ').skip(13).take(2);
                seconds[index] = user_and_system
                    .map(|ticks| ticks.parse::<f64>().unwrap() / TICKS_PER_SECOND)
                    .sum();
            }
        }
        seconds
    }

    /// Objects of the same kinds that belong to nobody, half of them in the work's own namespace.
    pub(crate) fn add_foreign_objects(&self, count: usize) {
        self.time(&self.home, "kubectl create namespace elsewhere");
        let parts = 8;
        std::thread::scope(|scope| {
            for part in 0..parts {
                let object = |index: usize| {
                    let metadata = json!({"name": format!("foreign-{part}-{index}"), "namespace": if part % 2 == 0 { NAMESPACE } else { "elsewhere" }});
                    json!({"apiVersion": "v1", "kind": (["ConfigMap", "Secret"][index % 2]), "metadata": metadata, "data": {"value": "eHh4".repeat(50)}})
                };
                let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..count / parts).map(object).collect::<Value>()});
                self.home
                    .write(&format!("foreign-{part}.json"), list.to_string());
                scope.spawn(move || {
                    self.time(
                        &self.home,
                        &format!("kubectl create --validate=false -f foreign-{part}.json"),
                    )
                });
            }
        });
        self.settle();
    }

    /// From here on, every round trip takes this much longer.
    pub(crate) fn behind_delay(self, round_trip: Duration) -> Self {
        let address = self.server().replace("https://", "");
        let proxy = http::listen(move |near| {
            let far = TcpStream::connect(&address).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| relay(&near, &far, round_trip / 2));
                relay(&far, &near, round_trip / 2);
            });
        });
        let direct = std::fs::read_to_string(&self.kubeconfig).unwrap();
        let delayed = format!("https://127.0.0.1:{}", proxy.port);
        self.home
            .write("delayed", direct.replace(&self.server(), &delayed));
        Self {
            kubeconfig: self.home.path("delayed"),
            _proxy: Some(proxy),
            home: self.home,
        }
    }
}

/// Delays bytes without limiting how many are on their way, as distance does.
fn relay(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (sender, on_the_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for (due, bytes) in on_the_way {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                if to.write_all(&bytes).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
        drop(sender);
    });
}
