//! The loader's findings for the text that the editor has, saved or not.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use super::documents::{Document, Documents, Siblings, lsp_range, uri_of};
use super::mend::{Mended, Mending, has_undecided_blocks};
use super::syntax_tree::Body;
use crate::catalog::{Catalog, Kind};
use crate::config::{File, VariableSources};
use crate::diagnostic::{Diagnostic, Diagnostics, Severity, Source, Span};
use crate::secrets::Secrets;
use crate::stack::{self, LoadOptions, Purpose};

/// The protocol's diagnostics, by the URI of their file.
pub(super) type Findings = BTreeMap<String, Vec<Value>>;

pub(super) struct Check<'a> {
    pub documents: &'a Documents,
    pub siblings: &'a Siblings,
    pub variables: &'a VariableSources,
    pub secrets: Secrets,
}

/// A file as the loader was given it.
struct Given<'a> {
    document: &'a Document,
    mended: Mended,
    file: File,
}

struct Place {
    uri: String,
    range: Value,
    /// Whether it is the key or the value of one setting, in one of the stack's own files.
    is_setting: bool,
}

impl Check<'_> {
    pub(super) fn run(&self) -> Findings {
        let mut findings = Findings::new();
        if !self.siblings.is_stack() {
            self.report(&self.own_folder(), &[], &mut findings, |_, _| true);
            return findings;
        }
        let files = &self.siblings.files;
        let mut syntax = Diagnostics::default();
        let parsed: Vec<_> = (files.iter())
            .map(|document| syntax.keep(parse(document, &document.text)))
            .collect();
        self.report(&syntax, &[], &mut findings, |_, _| true);
        let given = |mending| {
            let given = files
                .iter()
                .zip(&parsed)
                .filter_map(|(document, parsed)| Given::new(document, parsed.as_ref(), mending));
            given.collect::<Vec<_>>()
        };

        let written = given(Mending::Syntax);
        let found = self.load(&written);
        // What has no place is about the whole stack, of which a part may have been left out.
        self.report(&found, &written, &mut findings, |_, place| {
            place.is_some() || syntax.is_empty()
        });

        let is_undecided = |file: &Arc<Document>| has_undecided_blocks(file, &file.tree.body);
        if found.iter().any(|found| found.lacks.is_some()) && files.iter().any(is_undecided) {
            // With instances made up, only what is wrong with one setting or block holds for sure.
            let single = given(Mending::Instances);
            self.report(
                &self.load(&single),
                &single,
                &mut findings,
                |found, place| {
                    place.is_some_and(|place| place.is_setting)
                        || found
                            .labels
                            .iter()
                            .any(|label| label.text == "unknown block")
                },
            );
        }
        findings
    }

    /// With an empty store the loader only notes what it would need fetched or decrypted.
    fn load(&self, given: &[Given]) -> Diagnostics {
        let is_named = self.siblings.path == self.documents.config;
        let options = LoadOptions {
            config: self.siblings.path.clone(),
            variables: if is_named {
                self.variables.clone()
            } else {
                VariableSources::default()
            },
            clusters: Vec::new(),
            skip_components: false,
        };
        let files = given.iter().map(|given| given.file.clone()).collect();
        stack::load_files(
            files,
            &options,
            Purpose::Check,
            &Rc::default(),
            &self.secrets,
        )
        .map_or_else(|found| found, |stack| stack.warnings)
    }

    /// The mistakes of a platform's or a component's folder, as it is saved.
    fn own_folder(&self) -> Diagnostics {
        let folder = &self.siblings.path;
        let mut found = Diagnostics::default();
        for kind in [Kind::Platform, Kind::Component] {
            if folder.join(kind.definition_file()).is_file() {
                found.keep(Catalog::new(&self.secrets).find(kind, &folder.to_string_lossy(), None));
            }
        }
        found
    }

    fn report(
        &self,
        found: &Diagnostics,
        given: &[Given],
        findings: &mut Findings,
        holds: impl Fn(&Diagnostic, Option<&Place>) -> bool,
    ) {
        for diagnostic in found.iter().filter(|found| found.lacks.is_none()) {
            // A built-in file is nowhere that an editor could show.
            let mut labels = diagnostic
                .labels
                .iter()
                .filter_map(|label| Some((label, file_of(&label.span)?)));
            let first = labels.next();
            let place = first
                .as_ref()
                .and_then(|(label, path)| self.place(&label.span, path, given));
            if (first.is_some() && place.is_none()) || !holds(diagnostic, place.as_ref()) {
                continue;
            }
            let Some(place) = place.or_else(|| self.top()) else {
                continue;
            };
            let related = labels.filter_map(|(label, path)| {
                let Place { uri, range, .. } = self.place(&label.span, &path, given)?;
                Some(json!({"location": {"uri": uri, "range": range}, "message": self.secrets.mask(&label.text)}))
            });
            let detail = first
                .map(|(label, _)| &label.text)
                .filter(|text| !text.is_empty() && !text.starts_with("unknown "));
            let lines = [&diagnostic.message]
                .into_iter()
                .chain(detail)
                .chain(&diagnostic.help);
            let finding = json!({
                "range": place.range,
                "severity": if diagnostic.severity == Severity::Error { 1 } else { 2 },
                "source": "stackctl",
                "message": self.secrets.mask(&lines.cloned().collect::<Vec<_>>().join("\n")),
                "relatedInformation": related.collect::<Vec<_>>(),
            });
            let in_file = findings.entry(place.uri).or_default();
            if !in_file.contains(&finding) {
                in_file.push(finding);
            }
        }
    }

    /// `None` if the editor's text has no such place.
    fn place(&self, span: &Span, path: &Path, given: &[Given]) -> Option<Place> {
        if let Some(Given {
            document, mended, ..
        }) = given.iter().find(|given| given.document.path == path)
        {
            let range = mended.original(&span.range)?;
            return Some(Place {
                uri: document.uri.clone(),
                range: lsp_range(&document.text, &range),
                is_setting: is_in_setting(&document.tree.body, &range),
            });
        }
        let uri = match self.documents.open.get(path) {
            Some(open) => (open.text == span.source.text).then(|| open.uri.clone())?,
            None => uri_of(path)?,
        };
        Some(Place {
            uri,
            range: lsp_range(&span.source.text, &span.range),
            is_setting: false,
        })
    }

    fn top(&self) -> Option<Place> {
        let open = self
            .siblings
            .files
            .iter()
            .find(|file| file.version.is_some())?;
        Some(Place {
            uri: open.uri.clone(),
            range: lsp_range("", &(0..0)),
            is_setting: false,
        })
    }
}

impl<'a> Given<'a> {
    fn new(document: &'a Document, parsed: Option<&File>, mending: Mending) -> Option<Self> {
        let (mended, file) = match (parsed, mending) {
            (Some(file), Mending::Syntax) => (Mended::unchanged(document), file.clone()),
            _ => {
                let mended = Mended::of(document, mending, parsed.is_some());
                let file = parse(document, &mended.text).ok()?;
                (mended, file)
            }
        };
        Some(Self {
            document,
            mended,
            file,
        })
    }
}

fn parse(document: &Document, text: &str) -> Result<File, Diagnostics> {
    File::parse(Source::new(
        document.path.to_string_lossy(),
        document.folder(),
        text,
    ))
}

/// An unsaved file is named by its whole path, and others as the user would type them.
fn file_of(span: &Span) -> Option<PathBuf> {
    let name = Path::new(&span.source.name);
    std::path::absolute(name)
        .ok()
        .filter(|path| name.is_absolute() || path.is_file())
}

fn is_in_setting(body: &Body, range: &Range<usize>) -> bool {
    let mut settings = body
        .attributes
        .iter()
        .map(|it| it.key.range.start..it.value.end);
    settings.any(|setting| setting.contains(&range.start))
        || body
            .blocks
            .iter()
            .any(|block| is_in_setting(&block.body, range))
}
