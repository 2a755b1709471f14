//! Pinned programs for tests, installed once into the user's cache by stackctl's own installer.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use stackctl::progress::{Event, Listener, Reporter};
use stackctl::tools::{self, Package, Tools};

struct Silent;

impl Listener for Silent {
    fn hear(&self, _: Event) {}

    fn confirm(&self, _: &str) -> anyhow::Result<bool> {
        Ok(true)
    }
}

/// A reporter that shows nothing and agrees to everything.
pub(crate) fn silent_reporter() -> Reporter {
    Reporter::new(Arc::new(Silent))
}

/// The stackctl under test: cargo's own build, or that in the folder which `STACKCTL_UNDER_TEST` names.
pub(crate) fn stackctl() -> PathBuf {
    match env::var_os("STACKCTL_UNDER_TEST") {
        Some(folder) => std::path::absolute(folder).unwrap().join("stackctl"),
        None => env!("CARGO_BIN_EXE_stackctl").into(),
    }
}

/// The variables that name the binaries of the earlier releases.
pub(crate) const FIRST_RELEASE: &str = "STACKCTL_5D7A93A";
pub(crate) const SECOND_RELEASE: &str = "STACKCTL_0AF134D";

pub(crate) fn release(variable: &str) -> PathBuf {
    let binary = env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    binary.into()
}

/// The folder to put on PATH for [`stackctl`].
pub(crate) fn stackctl_folder() -> PathBuf {
    stackctl().parent().unwrap().to_owned()
}

/// The folder of any conda-forge package. Its programs are in `bin`, a provider in `plugins`.
pub(crate) fn package(name: &str, version: &str) -> PathBuf {
    install(&Package {
        name: name.to_owned(),
        version: version.to_owned(),
    })
}

/// A program that assets/tools.hcl pins, such as `tofu`, `helm` or `kubectl`.
pub(crate) fn program(name: &str) -> PathBuf {
    folder_of(name).join("bin").join(name)
}

/// Hosts run kubeadm, so assets/tools.hcl has no pin for it.
pub(crate) fn kubeadm() -> Command {
    Command::new(package("kubernetes-node", "1.34.3").join("bin/kubeadm"))
}

/// The package folder of anything that assets/tools.hcl pins.
pub(crate) fn folder_of(name: &str) -> PathBuf {
    install(&tools::pinned_package(name).unwrap())
}

/// A PATH on which the pinned programs come before whatever the machine has.
pub(crate) fn search_path() -> OsString {
    static PATH: LazyLock<OsString> = LazyLock::new(|| {
        folder_of("terraform-provider-tls");
        folder_of("terraform-provider-local");
        let pinned = [
            "tofu",
            "helm",
            "kustomize",
            "sops",
            "kubectl",
            "etcd",
            "kube-apiserver",
        ];
        let pinned = pinned.map(|name| folder_of(name).join("bin"));
        let inherited = env::var_os("PATH").unwrap_or_default();
        env::join_paths(pinned.into_iter().chain(env::split_paths(&inherited))).unwrap()
    });
    PATH.clone()
}

fn install(package: &Package) -> PathBuf {
    // On a thread of its own, so that an async test can call this too.
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let tools = Tools::new(silent_reporter());
        runtime
            .enable_all()
            .build()?
            .block_on(tools.install(package))
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap()
        .unwrap_or_else(|error| panic!("{error:#}"))
}
