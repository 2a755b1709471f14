//! `source = "external"`: what to look for in the cluster.

use super::{Rendered, Request, Source};
use crate::catalog::Placed;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::object::builtin;
use crate::stack::model::External;
use crate::stack::purpose::Part;
use crate::version;

pub(super) const SOURCE: Source = Source {
    part: Part::Declaration,
    takes_stand_ins: false,
    ..Source::new(render)
};

fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    Rendered {
        external: found.keep(read(request)).flatten(),
        ..Rendered::default()
    }
}

/// `None` while a setting is unknown.
fn read(request: &Request) -> Result<Option<External>, Diagnostic> {
    let Request {
        member,
        settings,
        version,
        ..
    } = *request;
    if let Some(Placed { value, span }) = version {
        version::check_range(value)
            .map_err(|error| Diagnostic::error(error.to_string()).at(span))?;
    }
    if settings.value().contains_unknown() {
        return Ok(None);
    }
    let text = |name: &str| settings.text(name).map(str::to_owned);
    let or_own_name = |name: Option<String>| name.unwrap_or_else(|| member.name.clone());
    Ok(Some(match (text("api"), text("kind")) {
        (Some(api), _) => External::Api(api),
        (None, Some(kind)) => External::Object {
            api_version: match text("api_version") {
                Some(api_version) => api_version,
                None => built_in_api_version(&kind).ok_or_else(|| {
                    Diagnostic::error(format!(
                        "`{kind}` is not a built-in kind, so it needs `api_version`"
                    ))
                    .at(settings.place("kind"))
                    .help("add `api_version = \"example.com/v1\"`")
                })?,
            },
            kind,
            name: or_own_name(text("name")),
        },
        (None, None) => External::Release(or_own_name(text("release"))),
    }))
}

fn built_in_api_version(kind: &str) -> Option<String> {
    let (_, versions, _) = builtin::kinds().find(|(known, ..)| known.kind == kind)?;
    versions.into_iter().next()
}
