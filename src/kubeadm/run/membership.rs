//! The steps by which a host comes into the cluster, and leaves it.

use anyhow::{Context, Result};

use super::Task;
use crate::diagnostic::Diagnostic;
use crate::kubeadm::api::{self, Token};
use crate::kubeadm::certificates;
use crate::kubeadm::configuration::{self, Invitation};
use crate::kubeadm::drain::Purpose;
use crate::kubeadm::facts::Configured;
use crate::kubeadm::plan::Removal;
use crate::kubeadm::remote::Moment;
use crate::kubeadm::script::{Files, Script};

impl Task<'_> {
    pub(super) async fn initialize(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let files = configuration::files(layout, machine, &layout.version)?;
        self.script(self.joining("initialize", files)?).await?;
        let facts = self.run.remote.facts(self.host, Moment::Now).await?;
        self.run.work_through(self.host, &facts).await
    }

    pub(super) async fn join(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let leader = self.run.leader()?;
        let mut shared_keys = String::new();
        if self.host.is_controller() {
            let answer = self
                .run
                .remote
                .ssh
                .ask(&leader.host, Script::question("shared-keys"))
                .await?;
            let keys = answer.split('\0').nth(1);
            shared_keys.push_str(keys.with_context(|| format!("{} sent no keys", leader.host))?);
        }
        let token = Token::create(&leader.client).await?;
        let invitation = Invitation {
            token: token.text(),
            authority_hash: certificates::public_key_hash(&leader.authority)?,
        };
        self.run.secrets.add(&invitation.token);
        let script = self.joining(
            "join",
            configuration::join_files(layout, machine, &invitation)?,
        )?;
        let joined = self.script(script.input("SHARED_KEYS", shared_keys)).await;
        // After an interrupt this does nothing: the join goes on without us, and the token expires.
        joined.and(token.revoke(&leader.client).await)
    }

    /// A controller gets the record as it joins, and keeps it from then on.
    pub(super) fn joining(&self, name: &'static str, mut files: Files) -> Result<Script> {
        let layout = self.run.layout()?;
        if self.host.is_controller() {
            files.extend(self.run.record()?);
            self.run.record_keepers.borrow_mut().push(self.host.clone());
        }
        let script = Script::change(name).input("VERSION", &layout.version);
        script.input("CONFIGURED", self.configured()?).files(&files)
    }

    /// The note that a host gets once it runs the layout's version and settings.
    pub(super) fn configured(&self) -> Result<String> {
        let (layout, machine) = self.machine()?;
        let settings = configuration::settings_digest(layout, machine)?;
        Ok(Configured {
            version: layout.version.clone(),
            settings,
        }
        .to_note())
    }

    /// A timer on the controllers would approve it too, but later than components need it.
    pub(super) async fn certify(&self) -> Result<()> {
        let leader = self.run.leader()?;
        self.poll(async || {
            if self
                .run
                .remote
                .facts(self.host, Moment::Now)
                .await?
                .has_serving_certificate
            {
                return Ok(Ok(()));
            }
            self.script_on(&leader.host, Script::change("approve"))
                .await?;
            Ok(Err("the kubelet has no serving certificate yet".to_owned()))
        })
        .await
    }

    /// The node is deleted last: until the reset, its kubelet could make it again.
    pub(super) async fn remove(&self, removal: &Removal) -> Result<()> {
        let (leader, name) = (self.run.leader()?, &self.host.name);
        if removal.drains {
            let drain = self.drain(&leader.client, Purpose::Removal);
            let moved = drain.run(self.show("draining")).await?;
            drain
                .await_replacements(moved, self.show("drained"))
                .await?;
        }
        if let Some(member) = &removal.etcd_member {
            self.progress.progress("leaving etcd");
            self.script_on(
                &leader.host,
                Script::change("remove-member").input("MEMBER", member),
            )
            .await?;
        }
        match removal.lost_because {
            None => self.reset(true).await?,
            Some(_) => self.run.reporter.warn(
                Diagnostic::warning(format!("the host {} was not reset", self.host))
                    .help("if it comes back, it still has the cluster's keys; reinstall it"),
            ),
        }
        api::delete_node(&leader.client, name).await?;
        self.run.forget(name).await
    }

    pub(super) async fn reset(&self, cluster_lives_on: bool) -> Result<()> {
        let script = Script::change("reset").using("leave").using("containerd");
        self.script(script.flag("CLUSTER_LIVES_ON", cluster_lives_on))
            .await
    }
}
