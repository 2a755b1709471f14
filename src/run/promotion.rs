//! The gate before a cluster: those that it comes after must be ready, and must have been for a while.

use std::time::Duration;

use anyhow::{Result, bail};
use humantime::format_duration;

use super::context::Context;
use super::intent::Intent;
use crate::applier::{self, Goal};
use crate::infrastructure::Access;
use crate::interrupt;
use crate::progress::Step;
use crate::stack::{Cluster, Component};

const CHECK_EVERY: Duration = Duration::from_secs(3);

/// A cluster that this run has applied.
#[derive(Clone)]
pub(super) struct Earlier<'a> {
    pub cluster: &'a Cluster,
    pub access: Access,
    /// Of its records, once they are known to be at this config.
    pub fingerprint: Option<String>,
}

pub(super) struct Gate<'a> {
    pub context: &'a Context<'a>,
    pub intent: &'a Intent,
    pub cluster: &'a Cluster,
    pub earlier: Vec<Earlier<'a>>,
}

enum Verdict {
    Open,
    /// Why it is not ready yet.
    Settling(String),
    /// How much of the `soak_time` is left.
    Soaking(Duration),
}

impl Gate<'_> {
    /// Fails as soon as an earlier cluster is unwell, or is no longer as this run left it.
    pub(super) async fn pass(mut self) -> Result<()> {
        let names =
            Vec::from_iter(self.earlier.iter().map(|it| it.cluster.name.as_str())).join(", ");
        let title = match self.cluster.soak_time {
            Duration::ZERO => format!("Wait for {names}"),
            time => format!(
                "Soak: wait until {names} has been ready for {}",
                format_duration(time)
            ),
        };
        let mut step: Option<Step> = None;
        loop {
            let (detail, pause) = match self.check().await? {
                Verdict::Open => break,
                Verdict::Settling(why) => (why, CHECK_EVERY),
                Verdict::Soaking(left) => {
                    let whole = Duration::from_secs(left.as_secs().saturating_add(1));
                    (
                        format!("{} left", format_duration(whole)),
                        left.min(CHECK_EVERY),
                    )
                }
            };
            (step.get_or_insert_with(|| self.context.reporter_for(self.cluster).step(&title)))
                .progress(detail);
            interrupt::pause(pause).await?;
        }
        step.into_iter().for_each(|step| step.finish(""));
        Ok(())
    }

    async fn check(&mut self) -> Result<Verdict> {
        let (mut left, soak_time) = (Duration::ZERO, self.cluster.soak_time);
        let direct = self
            .context
            .stack
            .promotion
            .directly_before(&self.cluster.name);
        for earlier in &mut self.earlier {
            let (cluster, name) = (earlier.cluster, &earlier.cluster.name);
            let opened = self.context.open(cluster, &earlier.access).await?;
            let now = opened.fingerprint();
            if *earlier.fingerprint.get_or_insert_with(|| now.clone()) != now {
                bail!("another run changed {name} while this one waited; run the command again");
            }
            let fitness = applier::fitness(&opened, &concerned(cluster, &self.intent.goal)).await?;
            match fitness.unready {
                Some(why) if fitness.may_settle => return Ok(Verdict::Settling(why)),
                Some(why) => bail!("it comes after `{name}`, which is not ready: {why}"),
                None => {}
            }
            if direct.contains(name) && !soak_time.is_zero() {
                // Stored times are cut to the second.
                let due = soak_time.saturating_add(Duration::from_secs(1));
                let passed = opened.client.now().duration_since(fitness.ready_since);
                left = left.max(due.saturating_sub(passed.try_into().unwrap_or_default()));
            }
        }
        Ok(if left.is_zero() {
            Verdict::Open
        } else {
            Verdict::Soaking(left)
        })
    }
}

/// `component apply NAME` vouches only for that component, and for all that it needs.
fn concerned<'a>(cluster: &'a Cluster, goal: &Goal) -> Vec<&'a Component> {
    let is_concerned = |component: &&Component| match goal {
        Goal::Apply { names, .. } if !names.is_empty() => {
            (names.iter()).any(|name| cluster.needs(name, &component.name))
        }
        _ => true,
    };
    cluster.components.iter().filter(is_concerned).collect()
}
