//! Masking by origin, for a chart: it is rendered again with stand-ins for its sensitive values, and for
//! the data of the Secrets that it looked up.

use std::sync::LazyLock;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::Value;

use super::numbers::Unfit;
use super::{Helm, Rendering, Stored, View};
use crate::diagnostic::Diagnostics;
use crate::object::diff::LAST_APPLIED;
use crate::object::{Object, mask};
use crate::secrets::origin::{self, StandIns};

/// A stand-in need not fit the chart's schema. After a failure it is checked all the same, so that a
/// complaint about another value stays readable.
fn flags_after<T>(real: &Result<T>) -> &'static [&'static str] {
    match real {
        Ok(_) => &["--skip-schema-validation"],
        Err(_) => &[],
    }
}

impl Helm<'_> {
    /// Like [`Self::render`], and the release notes which fields depend on a secret.
    pub async fn render_traced(
        &self,
        rendering: Rendering<'_>,
        follows: Option<u64>,
        view: &View<'_>,
    ) -> Result<Stored> {
        let rendered = self.render(rendering, follows, view).await;
        let mut stand_ins = StandIns::default();
        let mut lookups = view.lookups.borrow().clone();
        for lookup in lookups.values_mut() {
            if let (Some(id), Some(found)) = (&lookup.id, &mut lookup.found)
                && id.is_secret()
            {
                self.replace_data(found, &mut stand_ins);
            }
        }
        let release = rendering.release.stand_in.as_deref();
        if release.is_none() && stand_ins.is_unused() {
            return rendered;
        }
        let with_objects = |stored: Stored| anyhow::Ok((stored.objects_and_hooks()?, stored));
        let real = rendered.and_then(with_objects);
        // With no client, it finds what the real render found and nothing else.
        let view = View {
            version: view.version.clone(),
            apis: view.apis.clone(),
            client: None,
            lookups: lookups.into(),
        };
        let release = release.unwrap_or(rendering.release);
        let rendering = Rendering {
            release,
            ..rendering
        };
        let stand_in = self
            .render_with(rendering, follows, &view, flags_after(&real))
            .await;
        let stand_in = stand_in.and_then(|stored| stored.objects_and_hooks());
        crate::interrupt::check()?;
        let (mut objects, mut stored) = real.map_err(|error| masked(&error, &stand_in))?;
        mask::trace(&mut objects, stand_in.ok().as_deref(), self.secrets);
        stored.note_sensitive(&objects);
        Ok(stored)
    }

    /// The same for [`Self::render_offline`].
    pub async fn render_offline_traced(&self, rendering: Rendering<'_>) -> Result<Vec<Object>> {
        let real = self.render_offline(rendering, &[]).await;
        let Some(release) = rendering.release.stand_in.as_deref() else {
            return real;
        };
        let rendering = Rendering {
            release,
            ..rendering
        };
        let stand_in = self.render_offline(rendering, flags_after(&real)).await;
        crate::interrupt::check()?;
        let mut objects = real.map_err(|error| masked(&error, &stand_in))?;
        mask::trace(&mut objects, stand_in.ok().as_deref(), self.secrets);
        Ok(objects)
    }

    /// Masks a Secret's value in all output.
    pub fn hide_password(&self, text: &str) {
        if !is_plain_word(text) {
            self.secrets.add(text);
        }
    }

    /// `found` is a Secret, or a list of them.
    fn replace_data(&self, found: &mut Value, stand_ins: &mut StandIns) {
        let is_list = found["items"].is_array();
        let secrets = match is_list {
            true => found["items"].as_array_mut().map(Vec::as_mut_slice),
            false => Some(std::slice::from_mut(found)),
        };
        for secret in secrets.into_iter().flatten() {
            let annotations = secret.pointer_mut("/metadata/annotations");
            if let Some(Value::String(copy)) = annotations.and_then(|it| it.get_mut(LAST_APPLIED)) {
                *copy = stand_ins.text(copy);
            }
            let data = secret.get_mut("data").and_then(Value::as_object_mut);
            for value in data.into_iter().flat_map(|data| data.values_mut()) {
                let bytes = STANDARD
                    .decode(value.as_str().unwrap_or_default())
                    .unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                // A list holds much that the chart never reads.
                if !is_list {
                    self.hide_password(&text);
                }
                *value = STANDARD.encode(stand_ins.text(&text)).into();
            }
        }
    }
}

/// A Secret also holds such things as `5432` and `postgres`. Hidden in all text, they would take
/// numbers and names with them.
fn is_plain_word(text: &str) -> bool {
    text.len() < 8 || text.len() < 12 && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn masked(error: &anyhow::Error, stand_in: &Result<Vec<Object>>) -> anyhow::Error {
    /// Helm names the template before it quotes any value.
    static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let place = r"^helm: [A-Za-z :]*\(?[\w./-]*/templates/[\w./-]+(:\d+)*\)?:?\s";
        Regex::new(place).ok()
    });
    let real = format!("{error:#}");
    if error.is::<Unfit>() {
        return anyhow::anyhow!(real);
    }
    let place = PLACE.as_ref().and_then(|place| place.find(&real));
    let mut public = format!("helm: {} ", place.map_or("", |place| place.as_str()));
    if let Err(error) = stand_in {
        public += &format!("{error:#}");
    }
    let mut errors = Diagnostics::default();
    let found = Diagnostics::from_error(error).into_iter();
    errors.extend(found.map(|error| origin::mask_error(error, &public)));
    errors.into()
}
