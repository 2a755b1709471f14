//! A copy of a chart and its values, with additions to their templates.

use std::io::Read;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;
use tempfile::TempDir;

use super::{draws, encoded, template};
use crate::helm::content::{DEEPEST_ARCHIVE, folder_in_chart};
use crate::helm::{Fetched, Rendering, Stored};
use crate::stack::Release;

/// Which texts of a chart are taken for templates.
#[derive(Clone, Copy, PartialEq)]
pub enum Templates {
    /// Values and other files too, which the chart may hand to `tpl`.
    Anywhere,
    InTheirFolder,
}

pub struct ChartCopy {
    chart: Fetched,
    release: Release,
    _folder: TempDir,
}

impl ChartCopy {
    /// `None` if no template draws.
    pub fn with_draws_looked_up(of: Rendering<'_>, templates: Templates) -> Result<Option<Self>> {
        let (mut release, mut sites) = (of.release.clone(), 0);
        let stand_in = release.stand_in.as_mut().map(|it| &mut it.values);
        let all_values = stand_in.into_iter().chain([&mut release.values]);
        for values in all_values.filter(|_| templates == Templates::Anywhere) {
            sites = 0;
            let mut edit = |text: &str| template::with_draws_looked_up(text, &mut sites);
            (values.values_mut()).for_each(|it| edit_texts(it, &mut edit));
        }
        let mut edit = |text: &str| template::with_draws_looked_up(text, &mut sites);
        let archive = edited_chart(of.chart, templates, &mut edit)?;
        let copy = (sites > 0).then(|| Self::write(of.chart, &archive, release));
        copy.transpose()
    }

    /// `None` if no template reads the clock.
    pub fn with_clock_shifted(of: Rendering<'_>) -> Result<Option<Self>> {
        let mut is_read = false;
        let archive = edited_chart(of.chart, Templates::InTheirFolder, &mut |text| {
            let edited = template::with_clock_shifted(text);
            is_read |= edited != text;
            edited
        })?;
        let copy = is_read.then(|| Self::write(of.chart, &archive, of.release.clone()));
        copy.transpose()
    }

    fn write(original: &Fetched, archive: &[u8], release: Release) -> Result<Self> {
        let folder = crate::files::private_folder(&std::env::temp_dir())?;
        let mut chart = original.clone();
        chart.path = folder.path().join("chart.tgz");
        std::fs::write(&chart.path, archive).context("cannot write a copy of its chart")?;
        Ok(Self {
            chart,
            release,
            _folder: folder,
        })
    }

    /// What to render in place of `original`.
    pub fn or<'a>(copy: Option<&'a Self>, original: Rendering<'a>) -> Rendering<'a> {
        copy.map_or(original, |copy| Rendering {
            release: &copy.release,
            chart: &copy.chart,
            namespace: original.namespace,
        })
    }
}

impl Stored {
    /// Makes the release of a copy that of the chart itself. False if what was taken for a template
    /// was none, so that an addition has reached an object.
    pub fn remove_draw_lookups(&mut self) -> bool {
        let mut restore = template::without_draw_lookups;
        for (name, field) in &mut self.0 {
            if name == "config" {
                edit_texts(field, &mut restore);
            }
            let chart = field.as_object_mut().filter(|_| name == "chart");
            for (name, part) in chart.into_iter().flatten() {
                if name == "values" {
                    edit_texts(part, &mut restore);
                }
                let files = part.as_array_mut().into_iter().flatten();
                for data in files.filter_map(|file| file.get_mut("data")) {
                    let bytes = STANDARD.decode(data.as_str().unwrap_or_default());
                    if let Ok(text) = String::from_utf8(bytes.unwrap_or_default())
                        && text.contains(draws::API_VERSION)
                    {
                        *data = STANDARD.encode(restore(&text)).into();
                    }
                }
            }
        }
        let hooks = self.field("hooks").as_array().into_iter().flatten();
        let rendered = [self.field("manifest"), &self.field("info")["notes"]];
        let rendered = hooks.map(|hook| &hook["manifest"]).chain(rendered);
        let mut texts = rendered.filter_map(Value::as_str).flat_map(encoded::layers);
        !texts.any(|text| text.contains(draws::API_VERSION))
    }
}

type Edit<'a> = &'a mut dyn FnMut(&str) -> String;

fn edit_texts(value: &mut Value, edit: Edit<'_>) {
    match value {
        Value::String(text) => *text = edit(text),
        Value::Array(items) => items.iter_mut().for_each(|it| edit_texts(it, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|it| edit_texts(it, edit)),
        _ => {}
    }
}

fn edited_chart(chart: &Fetched, templates: Templates, edit: Edit<'_>) -> Result<Vec<u8>> {
    let archive = edited_archive(&std::fs::read(&chart.path)?, templates, edit, 0);
    archive.context("cannot read its chart")
}

fn edited_archive(
    zipped: &[u8],
    templates: Templates,
    edit: Edit<'_>,
    depth: usize,
) -> Result<Vec<u8>> {
    let mut copy = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for entry in tar::Archive::new(GzDecoder::new(zipped)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        let whole = entry.path()?.to_string_lossy().into_owned();
        let name = whole.trim_start_matches("./").split_once('/');
        let Some((_, name)) = name.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        let is_template = match folder_in_chart(name) {
            Some("templates") => true,
            None | Some("crds" | "Chart.yaml" | "values.schema.json") => false,
            Some(_) => templates == Templates::Anywhere && !name.ends_with(".md"),
        };
        if folder_in_chart(name).is_none() && name.ends_with(".tgz") && depth < DEEPEST_ARCHIVE {
            bytes = edited_archive(&bytes, templates, edit, depth + 1)?;
        } else if is_template && let Ok(text) = std::str::from_utf8(&bytes) {
            bytes = edit(text).into();
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(entry.header().mtime().unwrap_or_default());
        copy.append_data(&mut header, format!("chart/{name}"), bytes.as_slice())?;
    }
    Ok(copy.into_inner()?.finish()?)
}
