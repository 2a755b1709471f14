//! Renders a chart so that the passwords which it generates stay as they are in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;

use super::Charts;
use crate::applier::plan::draft::{self, ChartOutput, Draft};
use crate::applier::plan::model::{Action, ComponentPlan};
use crate::applier::plan::request::Request;
use crate::diagnostic::Diagnostic;
use crate::helm::chance::{self, ChartCopy, Draws, Passwords, SecretData, SecretKey, Templates};
use crate::helm::{Content, Hook, Lookup, Operation, Rendering, Stored, View};
use crate::object::{self, Object, ObjectId};

/// The generated passwords that are live, and that a new revision does not keep.
#[derive(Default)]
pub(crate) struct NewPasswords {
    pub keys: BTreeSet<SecretKey>,
    /// By `--regenerate`.
    pub are_asked_for: bool,
}

impl NewPasswords {
    fn keys_of(&self, id: &ObjectId) -> Option<String> {
        let keys = self.keys.iter().filter(|(secret, _)| secret == id);
        let keys: Vec<_> = keys.map(|(_, key)| format!("`{key}`")).collect();
        (!keys.is_empty()).then(|| keys.join(", "))
    }

    /// Makes a hook run that is to get one, though it would not at this event.
    pub(super) fn schedule(&self, hooks: &mut [Hook], operation: Operation) {
        let events = operation.events();
        for hook in hooks.iter_mut().filter(|_| self.are_asked_for) {
            let id = &hook.object.id;
            let gets_one = id.is_secret() && self.keys.iter().any(|(it, _)| it.name == id.name);
            if gets_one && !hook.events.iter().any(|it| events.contains(&it.as_str())) {
                hook.events.push(events[0].to_owned());
            }
        }
    }
}

/// Says so at each Secret whose password changes.
pub(in crate::applier::plan) fn mark_passwords(plan: &mut ComponentPlan) {
    let Some(passwords) = plan.chart.as_ref().map(|chart| &chart.new_passwords) else {
        return;
    };
    let written = plan.objects.iter_mut().flat_map(|it| &mut it.change);
    for change in written.chain(&mut plan.pruning.deletions) {
        let Some(keys) = passwords.keys_of(&change.id) else {
            continue;
        };
        if passwords.are_asked_for {
            (change.notes).push(format!("the password in {keys} is generated anew"));
            continue;
        }
        (change.notes).push(format!("the generated password in {keys} cannot be kept"));
        change.takes_away = Some(format!("the generated password in {keys}"));
        change.is_rerun = false;
        if change.action == Action::Update {
            change.action = Action::Replace;
        }
    }
}

/// All that one revision is rendered from.
pub(super) struct Inputs<'a> {
    pub draft: &'a Draft<'a>,
    pub rendering: Rendering<'a>,
    pub content: &'a Content,
    pub follows: Option<u64>,
    pub view: &'a View<'a>,
    /// Of the revisions in force.
    pub output: &'a ChartOutput,
    pub previous: Option<&'a Stored>,
}

pub(super) struct Rendered {
    pub next: Stored,
    pub new_passwords: NewPasswords,
    /// A password is not the one that the previous revision has.
    pub outdates_previous: bool,
}

impl Charts<'_> {
    pub(super) async fn render_keeping_passwords(&self, of: &Inputs<'_>) -> Result<Rendered> {
        let (request, namespace) = (self.request, of.rendering.namespace);
        let regenerates = request.regenerates(of.draft.name());
        let earlier = of.earlier_secrets();
        let hidden = Vec::from_iter(earlier.iter().filter(|_| regenerates).map(not_found));
        let (copy, (mut next, draws)) = self.render_first(of, &hidden).await?;
        let (hooks, objects) = (next.hooks()?, next.objects()?);
        let all = objects.iter().chain(hooks.iter().map(|hook| &hook.object));
        let rendered = ChartCopy::or(copy.as_ref(), of.rendering).release;
        rendered.check_rendered(all.chain(&of.content.definitions))?;
        if !of.content.can_vary {
            ensure!(!regenerates, nothing_to_regenerate());
            return Ok(Rendered {
                next,
                new_passwords: NewPasswords::default(),
                outdates_previous: false,
            });
        }

        let secrets = next.secrets(namespace)?;
        let live = live_data(request, secrets.iter().chain(&earlier)).await?;
        let mut old: SecretData = (earlier.iter())
            .flat_map(|it| chance::secret_data(&it.id, &it.body))
            .chain(live.clone())
            .collect();
        if regenerates {
            // Nothing would write a new password to a hook that is skipped.
            let skips_hooks = !request.has_nodes || draft::skips_hooks(of.draft.component);
            let hooks = secrets.iter().filter(|it| object::is_hook(&it.body));
            old.retain(|(id, _), _| skips_hooks && hooks.clone().any(|it| it.id == *id));
        }
        let passwords = Passwords::find(&draws.values, &next.secret_data(namespace)?, &old);
        let values = passwords.values();
        (values.values()).for_each(|it| request.helm.hide_password(it));
        let fixed = draws.lookups_for(&values);
        let is_as_drawn = fixed.is_none();
        let fixed = [hidden, fixed.unwrap_or_default()].concat();
        if !is_as_drawn {
            // A password that was set by hand may not fit into the template. It then counts as lost.
            next = (self.render_copy(of, copy.as_ref(), &fixed).await).map_or(next, |it| it.0);
        }

        let data = next.secret_data(namespace)?;
        let mut keys = match regenerates {
            true => changing(&data, &live),
            false => passwords.lost(&data, &live),
        };
        keys.retain(|key| passwords.keys().contains(key));
        let mut suspects = changing(&data, &live);
        suspects.retain(|key| {
            !keys.contains(key)
                && chance::differ_by_chance(&data[key], &live[key])
                && (!is_as_drawn || !passwords.keys().contains(key))
        });
        // Chance may also come by a way that leaves no draw to find, such as a template that another builds.
        if !suspects.is_empty() {
            let again = self.render_copy(of, copy.as_ref(), &fixed).await?.0;
            let again = again.secret_data(namespace)?;
            let varies = |key: &_| {
                (again.get(key)).is_none_or(|it| chance::differ_by_chance(it, &data[key]))
            };
            keys.extend(suspects.into_iter().filter(varies));
        }
        crate::interrupt::check()?;

        let values: Vec<_> = values.into_values().collect();
        let mut outdates_previous = regenerates;
        if let Some(previous) = of.previous {
            let stored = previous.secret_data(namespace)?;
            if passwords.has_new() && !regenerates {
                let earlier = previous.likely_passwords(&stored);
                keys.extend(Passwords::dropped(&earlier, &data, &live));
            }
            let is_edited = |key: &&SecretKey| {
                (live.get(*key)).is_some_and(|it| data.get(*key) == Some(it))
                    && stored.get(*key) != live.get(*key)
            };
            outdates_previous |= passwords.keys().iter().any(is_edited);
        }
        if regenerates && values.is_empty() && keys.is_empty() {
            bail!(nothing_to_regenerate());
        }
        next.note_passwords(&values);
        Ok(Rendered {
            next,
            new_passwords: NewPasswords {
                keys,
                are_asked_for: regenerates,
            },
            outdates_previous,
        })
    }

    /// Of the copy that shows the most draws. Failing those, the chart itself gives the error in its own words.
    async fn render_first(
        &self,
        of: &Inputs<'_>,
        answers: &[Lookup],
    ) -> Result<(Option<ChartCopy>, (Stored, Draws))> {
        let tries = [Templates::Anywhere, Templates::InTheirFolder].into_iter();
        for templates in tries.filter(|_| of.content.can_vary) {
            if let Some(copy) = ChartCopy::with_draws_looked_up(of.rendering, templates)?
                && let Ok(rendered) = self.render_copy(of, Some(&copy), answers).await
            {
                return Ok((Some(copy), rendered));
            }
            crate::interrupt::check()?;
        }
        Ok((None, self.render_copy(of, None, answers).await?))
    }

    /// With these answers to its lookups, and of the chart itself if there is no copy.
    async fn render_copy(
        &self,
        of: &Inputs<'_>,
        copy: Option<&ChartCopy>,
        answers: &[Lookup],
    ) -> Result<(Stored, Draws)> {
        let (view, rendering) = (of.view, ChartCopy::or(copy, of.rendering));
        let by_path = answers.iter().map(|it| (it.path.clone(), it.clone()));
        view.lookups.borrow_mut().extend(by_path);
        let helm = self.request.helm;
        let rendered = helm.render_traced(rendering, of.follows, view).await;
        let draws = Draws::take_from(view);
        (view.lookups.borrow_mut()).retain(|path, _| answers.iter().all(|it| it.path != *path));
        let mut rendered = rendered?;
        ensure!(
            copy.is_none() || rendered.remove_draw_lookups(),
            "its chart prints a template without running it"
        );
        Ok((rendered, draws))
    }
}

impl Inputs<'_> {
    /// Oldest first.
    fn earlier_secrets(&self) -> Vec<Object> {
        let all = (self.output.installed.iter()).chain(&self.output.earlier_hooks);
        let mut secrets = Vec::from_iter(all.filter(|it| it.id.is_secret()).cloned());
        (secrets.iter_mut()).for_each(|it| it.settle_namespace(true, self.rendering.namespace));
        secrets
    }
}

/// Gives the copy of an earlier revision, which a rollback applies, the passwords that are live.
pub(in crate::applier::plan) async fn keep_passwords(
    request: &Request<'_>,
    namespace: &str,
    next: &mut Stored,
) -> Result<NewPasswords> {
    let mut data = next.secret_data(namespace)?;
    let own = next.likely_passwords(&data);
    if own.is_empty() {
        return Ok(NewPasswords::default());
    }
    let live = live_data(request, next.secrets(namespace)?.iter()).await?;
    let passwords = Passwords::find(&own, &data, &live);
    let values = passwords.values();
    (own.iter().chain(values.values())).for_each(|it| request.helm.hide_password(it));
    let mut pairs = Vec::from_iter(values.iter().map(|(index, value)| (&own[*index], value)));
    // A guess is enough to ask for consent, and not to change a revision.
    let noted = next.noted_passwords();
    pairs.retain(|(own, value)| own != value && noted.contains(own));
    if !pairs.is_empty()
        && let Some(copy) = next.with_passwords(&pairs)
        && let Ok(kept) = copy.secret_data(namespace)
    {
        (*next, data) = (copy, kept);
    }
    Ok(NewPasswords {
        keys: passwords.lost(&data, &live),
        are_asked_for: false,
    })
}

fn nothing_to_regenerate() -> Diagnostic {
    Diagnostic::error("--regenerate names it, but its chart generates no password")
        .help("a password that comes from its values changes when you change those")
}

fn changing(next: &SecretData, live: &SecretData) -> BTreeSet<SecretKey> {
    let changing =
        (next.iter()).filter(|(key, value)| live.get(*key).is_some_and(|it| it != *value));
    changing.map(|(key, _)| key.clone()).collect()
}

/// A chart that keeps its own passwords, with `lookup`, generates them when it finds no Secret.
fn not_found(secret: &Object) -> Lookup {
    Lookup {
        path: path_of(&secret.id),
        id: Some(secret.id.clone()),
        found: None,
    }
}

fn path_of(secret: &ObjectId) -> String {
    let ObjectId {
        namespace, name, ..
    } = secret;
    format!("/api/v1/namespaces/{namespace}/secrets/{name}")
}

async fn live_data(
    request: &Request<'_>,
    secrets: impl Iterator<Item = &Object>,
) -> Result<SecretData> {
    let Some(cluster) = request.cluster_client else {
        return Ok(SecretData::new());
    };
    let paths: BTreeMap<_, _> = secrets.map(|it| (&it.id, path_of(&it.id))).collect();
    let reads = paths.iter().map(async |(id, path)| {
        let live = cluster.client.get_if_allowed(path).await;
        let live = live.map_err(|error| error.context(format!("cannot read {id}")))?;
        anyhow::Ok(chance::secret_data(id, &live.unwrap_or_default()))
    });
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}
