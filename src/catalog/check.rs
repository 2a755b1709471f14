//! Runs a folder's `check` blocks.

use ipnet::IpNet;

use super::entry::Simple;
use super::schema::{Check, Operation, Test};
use super::settings::{Settings, for_each_text};
use super::syntax::Code;
use crate::config::Scope;
use crate::diagnostic::{Diagnostic, Diagnostics, Severity};

impl Check {
    /// A failure that counts only for one operation is kept in `settings`.
    pub(super) fn run(&self, settings: &mut Settings, scope: &Scope) -> Diagnostics {
        let mut found = Diagnostics::default();
        let failures = match &self.test {
            Test::DisjointNetworks(names) => overlaps(names, settings),
            Test::Condition { condition, message } => {
                let place =
                    (self.setting.as_ref()).map_or(&settings.span, |name| settings.place(name));
                match found.keep(holds(condition, scope)) {
                    Some(Some(false)) => {
                        let message = text(message, scope, &mut found);
                        let message = message.unwrap_or_else(|| "this is not allowed".into());
                        vec![Diagnostic::error(message).at(place)]
                    }
                    _ => Vec::new(),
                }
            }
        };
        for mut failure in failures {
            let help = self.help.as_ref();
            (failure.help).extend(help.and_then(|help| text(help, scope, &mut found)));
            if self.is_warning {
                failure.severity = Severity::Warning;
            }
            let Some(operation) = self.when else {
                found.push(failure);
                continue;
            };
            if !self.is_warning {
                found.push(failure.clone().into_warning());
            }
            match operation {
                Operation::Creating => settings.when_creating.push(failure),
                Operation::Destroying => settings.when_destroying.push(failure),
            }
        }
        found
    }
}

/// `None` while the answer is unknown.
pub(super) fn holds(condition: &Code, scope: &Scope) -> Result<Option<bool>, Diagnostics> {
    let value = condition.evaluate(scope)?;
    match bool::from_value(&value) {
        None if !value.contains_unknown() => {
            Err(Diagnostic::error("a condition must be `true` or `false`")
                .label(&condition.span, format!("found {}", value.type_name()))
                .into())
        }
        answer => Ok(answer),
    }
}

fn text(code: &Code, scope: &Scope, found: &mut Diagnostics) -> Option<String> {
    String::from_value(&found.keep(code.evaluate(scope))?)
}

fn overlaps(names: &[String], settings: &Settings) -> Vec<Diagnostic> {
    let mut networks: Vec<(&str, IpNet)> = Vec::new();
    let mut failures = Vec::new();
    for name in names {
        match settings.values.get(name) {
            Some(value) => for_each_text(value, &mut |text| {
                networks.extend(text.parse().ok().map(|network| (name.as_str(), network)));
            }),
            None => failures.push(
                Diagnostic::error(format!("`disjoint_networks` names no setting: `{name}`"))
                    .at(&settings.span)
                    .suggest(name, settings.values.keys()),
            ),
        }
    }
    for (position, (name, network)) in networks.iter().enumerate() {
        for (other_name, other) in networks.iter().skip(position + 1) {
            if !network.contains(other) && !other.contains(network) {
                continue;
            }
            let mut failure = Diagnostic::error(format!(
                "`{name}` ({network}) overlaps `{other_name}` ({other})"
            ))
            .at(settings.places.get(*name))
            .at(settings.places.get(*other_name));
            if failure.labels.is_empty() {
                failure = failure.at(&settings.span);
            }
            failures.push(failure.help("choose networks that share no address"));
        }
    }
    failures
}
