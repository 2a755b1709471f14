//! The clouds' real providers from the cache, and an emulated AWS on loopback.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use super::fixture;
use crate::support::{Outcome, Project, eventually, programs};

const MOTO: &str = "moto[server]==5.2.7";
pub(super) const AWS: (&str, &str) = ("aws", "6.46.0");
/// For `eks`, as moto has no add-ons.
pub(super) const WITHOUT_ADDONS: &str = "network_policy = false\nupgrade_addons = false";
const TLS: (&str, &str) = ("tls", "4.3.0");
pub(super) const AZURE: (&str, &str) = ("azurerm", "4.74.0");
pub(super) const GOOGLE: (&str, &str) = ("google", "7.33.0");

/// Terraform CLI settings under which this provider and `tls` are found, and no registry is asked.
pub(super) fn offline_settings(project: &Project, provider: (&str, &str)) -> PathBuf {
    for (name, version) in [provider, TLS] {
        let package = programs::package(&format!("terraform-provider-{name}"), version);
        let release = format!("hashicorp/{name}/{version}");
        let mirrored = project.path(&format!("mirror/registry.opentofu.org/{release}"));
        if mirrored.exists() {
            continue;
        }
        std::fs::create_dir_all(&mirrored).unwrap();
        let builds = package.join("plugins/registry.terraform.io").join(release);
        for build in builds.read_dir().unwrap().map(Result::unwrap) {
            symlink(build.path(), mirrored.join(build.file_name())).unwrap();
        }
        let mirror = format!(
            "filesystem_mirror {{ path = {:?} }}",
            project.path("mirror")
        );
        project.write(
            "offline.tfrc",
            format!("provider_installation {{\n{mirror}\n}}\n"),
        );
    }
    project.path("offline.tfrc")
}

/// A Python of this name in the cache, which has these packages.
pub(super) fn python_with(name: &str, packages: &[&str]) -> PathBuf {
    let folder = stackctl::tools::cache_directory().unwrap().join(name);
    Outcome::of(Command::new("python3").args(["-m", "venv"]).arg(&folder)).exits(0);
    let mut pip = Command::new(folder.join("bin/pip"));
    Outcome::of(pip.args(["install", "--quiet"]).args(packages)).exits(0);
    folder.join("bin/python")
}

fn python() -> PathBuf {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| python_with("moto", &[MOTO]));
    PYTHON.clone()
}

/// It hands out addresses that look real, so nothing may go further than Terraform.
pub(crate) struct Moto {
    server: Child,
    url: String,
}

impl Moto {
    pub(crate) fn start() -> Self {
        let mut command = Command::new(python());
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        command
            .arg(fixture("moto/serve.py"))
            .args(["-H", "127.0.0.1", "-p", &address.port().to_string()])
            .env("MOTO_AMIS_PATH", fixture("moto/images.json"))
            .env("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let moto = Self {
            server: command.spawn().unwrap(),
            url: format!("http://{address}"),
        };
        eventually("moto listens", || TcpStream::connect(address).is_ok());
        moto
    }

    pub(super) fn command(&self, project: &Project, arguments: &str) -> Command {
        self.aimed(project, project.command(arguments))
    }

    pub(super) fn aimed(&self, project: &Project, mut command: Command) -> Command {
        command.env("TF_CLI_CONFIG_FILE", offline_settings(project, AWS));
        self.aim(&mut command);
        command
    }

    pub(super) fn run(&self, project: &Project, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(project, arguments))
    }

    /// One call of the AWS API, named as boto3 names it.
    pub(crate) fn call(&self, service: &str, operation: &str, parameters: Value) -> Value {
        let mut command = Command::new(python());
        command
            .arg(fixture("moto/call.py"))
            .args([service, operation, &parameters.to_string()]);
        self.aim(&mut command);
        Outcome::of(&mut command).exits(0).json()
    }

    /// No setting or credential of the developer's may lead to the real AWS.
    pub(crate) fn aim(&self, command: &mut Command) {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.envs([
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_DEFAULT_REGION", "eu-central-1"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            // The provider would retry what moto lacks for an hour.
            ("AWS_MAX_ATTEMPTS", "2"),
        ]);
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
