//! Masking by origin, for what stackctl renders itself. HCL marks all that it computes from a secret,
//! but no mark passes through a template. So a component with a marked input is rendered once more,
//! with stand-ins.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::component::ClusterInputs;
use super::inputs::ADDRESS_KEYS;
use super::model::Release;
use super::sources::{Rendered, Request, Source};
use super::values::Layer;
use crate::catalog::{Placed, Settings};
use crate::config::{Data, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::object::{Object, mask};
use crate::secrets::Secrets;
use crate::secrets::origin::{self, StandIns};

pub(super) fn has_sensitive_input(request: &Request) -> bool {
    request
        .settings
        .values
        .values()
        .any(Value::contains_sensitive)
        || request
            .values
            .into_iter()
            .flatten()
            .any(|layer| matches!(layer, Layer::Marked(it) if it.contains_sensitive()))
        || request
            .patches
            .is_some_and(|patches| patches.value.contains_sensitive())
        || may_read_sensitive_facts(request)
}

fn may_read_sensitive_facts(request: &Request) -> bool {
    let mut files = request.member.folder.files.values();
    request.cluster_inputs.facts.contains_sensitive()
        && files.any(|file| file.text.contains("cluster"))
}

/// Its objects note which fields depend on a secret, and its release has a stand-in.
pub(super) fn render(source: Source, request: &Request, found: &mut Diagnostics) -> Rendered {
    if !request.is_whole || !source.takes_stand_ins || !has_sensitive_input(request) {
        return source.render(request, found);
    }
    let (mut mistakes, mut public_mistakes) = (Diagnostics::default(), Diagnostics::default());
    let mut real = source.render(request, &mut mistakes);
    let stand_in = render_with_stand_ins(source, request, &mut public_mistakes);
    let secrets = &request.cluster_inputs.inputs.secrets;
    let is_refused = public_mistakes.has_errors();
    let objects = |rendered: &Rendered| {
        rendered
            .objects
            .iter()
            .map(|(object, _)| object.clone())
            .collect::<Vec<_>>()
    };
    let mut traced = objects(&real);
    mask::trace(
        &mut traced,
        (!is_refused).then(|| objects(&stand_in)).as_deref(),
        secrets,
    );
    for ((object, _), traced) in real.objects.iter_mut().zip(traced) {
        *object = traced;
    }
    if let Some(release) = &mut real.release {
        let given = stand_in.release.filter(|_| !is_refused);
        let other = given.unwrap_or_else(|| with_no_real_value(release, secrets));
        let differs = other.values != release.values
            || other.patches.identity() != release.patches.identity();
        release.stand_in = differs.then(|| other.into());
    }

    let mut public = String::new();
    for mut mistake in public_mistakes {
        mistake
            .texts_mut()
            .for_each(|text| public += &format!("{text}\n"));
    }
    found.extend(
        mistakes
            .into_iter()
            .map(|mistake| match is_a_templates(&mistake) {
                true => origin::mask_error(mistake, &format!("template error: {public}")),
                // Our own messages quote whole values, which are found in them.
                false => mistake,
            }),
    );
    real
}

fn is_a_templates(mistake: &Diagnostic) -> bool {
    mistake.message.starts_with("template error") || mistake.message.contains("does not render to")
}

fn render_with_stand_ins(source: Source, request: &Request, found: &mut Diagnostics) -> Rendered {
    let real = request.cluster_inputs;
    let mut swap = Swap::new(&real.inputs.secrets);
    let mut settings = swap.settings(request.settings);
    // An address with a token in it says where the files are, and is no part of them.
    if request.member.folder.path.is_none() {
        let addresses = ADDRESS_KEYS
            .iter()
            .filter_map(|key| request.settings.values.get_key_value(*key));
        settings
            .values
            .extend(addresses.map(|(key, value)| (key.clone(), value.clone())));
    }
    let values = swap.layers(request.values.unwrap_or_default());
    let patches = request.patches.map(|patches| Placed {
        value: swap.value(&patches.value, false),
        span: patches.span.clone(),
    });
    // The facts list every component, so a copy for each would take quadratic time.
    let cluster_inputs = may_read_sensitive_facts(request).then(|| {
        let facts = swap.value(&real.facts, false);
        ClusterInputs {
            cluster: real.cluster.clone(),
            cluster_json: facts.to_json(),
            facts,
            recorded: real.recorded.clone(),
            ..*real
        }
    });
    let request = Request {
        cluster_inputs: cluster_inputs.as_ref().unwrap_or(real),
        settings: &settings,
        values: Some(&values),
        patches: patches.as_ref(),
        ..*request
    };
    source.render(&request, found)
}

/// For when the template of its values refuses the stand-ins, so that any value may hold a secret.
fn with_no_real_value(release: &Release, secrets: &Secrets) -> Release {
    let values = Value::from_json(&release.values.clone().into());
    let swapped = Swap::new(secrets).value(&values, true).to_json();
    Release {
        values: swapped
            .as_ref()
            .and_then(|values| values.as_object())
            .cloned()
            .unwrap_or_default(),
        patches: Default::default(),
        ..release.clone()
    }
}

/// Notes in the objects of a file which fields SOPS had encrypted. `marked` are its documents.
pub(super) fn note_decrypted(objects: &mut [Object], marked: &[Value], secrets: &Secrets) {
    let is_one_to_one = objects.len() == marked.len();
    for (index, object) in objects.iter_mut().enumerate() {
        let stand_in =
            is_one_to_one.then(|| Swap::new(secrets).value(&marked[index], false).to_json());
        object.sensitive =
            mask::content_differing(&object.body, &stand_in.flatten().unwrap_or_default());
    }
}

pub(super) fn with_stand_ins(layers: &[Layer], secrets: &Secrets) -> Vec<Layer> {
    Swap::new(secrets).layers(layers)
}

struct Swap<'a> {
    stand_ins: StandIns,
    secrets: &'a Secrets,
}

impl<'a> Swap<'a> {
    fn new(secrets: &'a Secrets) -> Self {
        Self {
            stand_ins: StandIns::default(),
            secrets,
        }
    }

    fn layers(&mut self, layers: &[Layer]) -> Vec<Layer> {
        let swapped = layers.iter().map(|layer| match layer {
            Layer::Marked(value) => Layer::Marked(self.value(value, false)),
            public => public.clone(),
        });
        swapped.collect()
    }

    fn settings(&mut self, settings: &Settings) -> Settings {
        let mut swapped = settings.clone();
        for value in swapped.values.values_mut() {
            *value = self.value(value, false);
        }
        for (_, block) in swapped.blocks.values_mut().flatten() {
            *block = self.settings(block);
        }
        swapped
    }

    /// Its shape and its booleans stay, as templates branch on them.
    fn value(&mut self, value: &Value, is_inside_secret: bool) -> Value {
        let sensitive = is_inside_secret || value.sensitive;
        let data = match &value.data {
            _ if !sensitive && !value.contains_sensitive() => return value.clone(),
            Data::Null | Data::Unknown | Data::Bool(_) => return value.clone(),
            Data::String(text) => Data::String(self.stand_ins.text(text).into()),
            Data::Number(_) => Data::Number(StandIns::number(value.as_i64()).into()),
            Data::List(items) => Data::List(self.items(items, sensitive)),
            Data::Set(items) => Data::Set(self.items(items, sensitive)),
            Data::Tuple(items) => Data::Tuple(self.items(items, sensitive)),
            Data::Map(fields) => Data::Map(self.fields(fields, sensitive)),
            Data::Object(fields) => Data::Object(self.fields(fields, sensitive)),
        };
        Value::from(data).at(value.span.clone())
    }

    fn items(&mut self, items: &[Value], sensitive: bool) -> Arc<[Value]> {
        items
            .iter()
            .map(|item| self.value(item, sensitive))
            .collect()
    }

    fn fields(
        &mut self,
        fields: &BTreeMap<String, Value>,
        sensitive: bool,
    ) -> Arc<BTreeMap<String, Value>> {
        let swapped = fields.iter().map(|(key, field)| {
            let key = match sensitive && self.secrets.contains(key) {
                true => self.stand_ins.text(key),
                false => key.clone(),
            };
            (key, self.value(field, sensitive))
        });
        Arc::new(swapped.collect())
    }
}
