//! YAML as kubectl reads it.

mod liberties;
mod meaning;
mod slips;
pub(crate) mod tree;

use serde_json::Value;

pub use meaning::{Scalars, is_not_finite, keyword, needs_quotes};
pub use slips::{check_no_json_comment, written_documents};
pub use tree::Error;

/// The documents of a file, without the empty ones. A failure is an [`Error`].
pub fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    documents_with(text, Scalars::Kubectl)
}

pub fn documents_with(text: &str, scalars: Scalars) -> anyhow::Result<Vec<Value>> {
    let read = |text: &str| standard_documents(text, scalars);
    let text = liberties::with_plain_separators(text);
    let documents = read(&text).or_else(|_| match liberties::json_stream(&text) {
        Some(objects) => read(&objects?.join("\n---\n")),
        None => read(&liberties::in_standard_form(&text)),
    });
    Ok(documents?)
}

fn standard_documents(text: &str, scalars: Scalars) -> Result<Vec<Value>, Error> {
    let mut documents = Vec::new();
    for root in tree::Documents::new(text, tree::LastLine::EndsWithBreak) {
        documents.push(meaning::to_json(&*root?, scalars)?);
    }
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// One document, which kubectl and Helm read back as the same value.
pub fn to_string(value: &Value) -> anyhow::Result<String> {
    // A folded line could split a secret, which then would not be found and masked.
    let options =
        serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX, min_fold_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
