//! The steps that make a host fit to run a kubelet.

use anyhow::{Context, Result};

use super::Task;
use crate::kubeadm::runtime::Runtime;
use crate::kubeadm::script::Script;
use crate::kubeadm::{files, programs, registries, systems};

impl Task<'_> {
    /// A member only gets the files of a new runtime. It is swapped once the host is drained.
    pub(super) async fn prepare(&self, installs_programs: bool) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let id = &machine.facts.system;
        let system =
            systems::find(id).with_context(|| format!("stackctl cannot prepare {id:?}"))?;
        let is_needed = |program: &str| match program {
            "openssl" => self.host.is_controller(),
            "keepalived" => files::needs_keepalived(layout, machine),
            _ => true,
        };
        let packages = system.packages.iter().filter(|it| is_needed(it.0));
        let packages = packages.map(|(program, packages)| format!("{program} {packages}\n"));
        let script = Script::change("prepare")
            .using("checksums")
            .input("SYSTEM", id)
            .input("PACKAGES", String::from_iter(packages))
            .input("REFRESH", &system.refresh)
            .input("INSTALL", &system.install)
            .files(&files::preparation(layout, machine)?)?;
        self.script(script).await?;
        for download in programs::needed(layout, machine)
            .iter()
            .filter(|_| installs_programs)
        {
            self.progress
                .progress(format!("installing {}", download.path));
            self.script(download.installer(&layout.spec)?).await?;
        }
        let is_new = installs_programs && !machine.is_member;
        self.set_up_runtime(Runtime::wanted(layout, machine).filter(|_| is_new))
            .await
    }

    pub(super) async fn set_up_runtime(&self, new: Option<Runtime>) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let (settings, operations) = (&layout.spec.settings, &layout.spec.operations);
        let repository = settings.image_repository.as_deref();
        let script = Script::change("runtime")
            .using("containerd")
            .input("SYSTEM", &machine.facts.system)
            .input("VERSION", &layout.version)
            .input("RUNTIME", new.map(|it| it.name()).unwrap_or_default())
            .input("NETWORK", &settings.network)
            .input("IMAGE_REPOSITORY", repository.unwrap_or_default())
            .flag("HAS_REGISTRIES", !operations.registries.is_empty())
            .input("LOGINS", registries::logins(operations))
            .input("PREPARED", files::preparation_digest(layout, machine)?);
        self.script(script).await
    }
}
