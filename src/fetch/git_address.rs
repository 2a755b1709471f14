//! Addresses of folders in git repositories, as Terraform and kustomize write them.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::address;

const PREFIX: &str = "git::";
const FALSE_IN_GO: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];
const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

#[derive(Clone, Debug, PartialEq)]
pub struct GitAddress {
    /// Any that git takes, as written.
    pub url: String,
    /// A branch, a tag or a commit. `None` for the default branch.
    pub reference: Option<String>,
    pub folder: PathBuf,
    pub has_submodules: bool,
    /// Where a `url` that is a relative path starts.
    pub base: PathBuf,
}

pub fn is_git(written: &str) -> bool {
    written.starts_with(PREFIX)
}

impl GitAddress {
    /// `git::URL//FOLDER?ref=REF`
    pub fn parse(written: &str, base: &Path) -> Result<Self> {
        let (place, query) = split_query(written);
        let mut reference = None;
        for (key, value) in parameters(query) {
            ensure!(
                key == "ref",
                "a git address takes only `?ref=`, and this has `{key}`"
            );
            reference = Some(value);
        }
        let (url, folder) = split_folder(place).unwrap_or((place, ""));
        Self::new(url, folder, reference, base)
    }

    /// A remote base of a kustomization. `None` if this is no git address, but perhaps a file's URL.
    pub fn of_kustomize(written: &str, base: &Path) -> Option<Result<Self>> {
        let (place, query) = split_query(written);
        let place = match place.starts_with("github.com/") {
            true => format!("https://{place}"),
            false => place.to_owned(),
        };
        let mut references = parameters(query).filter(|(key, _)| key == "ref" || key == "version");
        let reference = references.next().map(|(_, value)| value);
        let marked = split_folder(&place).or_else(|| split_after_suffix(&place));
        let is_repository = if address::is_url(&place) {
            let is_file = [".yaml", ".yml", ".json", "/raw"]
                .iter()
                .any(|end| place.ends_with(end));
            let is_on_forge = FORGES.contains(&place.split('/').nth(2)?);
            marked.is_some()
                || (!is_file && (is_on_forge || reference.is_some() || is_git(written)))
        } else {
            is_git(written) || place.contains("://") || place.split_once(':')?.0.contains('@')
        };
        let (url, folder) = marked.unwrap_or_else(|| split_after_name(&place));
        let has_submodules = !parameters(query)
            .any(|(key, value)| key == "submodules" && FALSE_IN_GO.contains(&value.as_str()));
        is_repository.then(|| {
            Ok(Self {
                has_submodules,
                ..Self::new(url, folder, reference, base)?
            })
        })
    }

    fn new(url: &str, folder: &str, reference: Option<String>, base: &Path) -> Result<Self> {
        ensure!(
            !url.is_empty() && !url.starts_with('-'),
            "this git address has no repository"
        );
        if address::is_url(url) {
            address::check_protected(url)?;
        }
        if let Some(name) = &reference {
            let is_odd = |letter: char| {
                letter.is_whitespace() || letter.is_control() || ":*?[\\^~".contains(letter)
            };
            if name.is_empty() || name.starts_with(['-', '+']) || name.contains(is_odd) {
                bail!("`{name}` is not the name of a branch, a tag or a commit");
            }
        }
        let folder = Path::new(folder.trim_start_matches('/'));
        let leads_out = folder.components().any(|part| part == Component::ParentDir);
        ensure!(!leads_out, "the folder in a git address cannot have `..`");
        Ok(Self {
            url: url.to_owned(),
            reference,
            folder: folder
                .components()
                .filter(|part| *part != Component::CurDir)
                .collect(),
            has_submodules: true,
            base: base.to_owned(),
        })
    }

    /// As `git clone` would name its folder.
    pub fn repository_name(&self) -> &str {
        let path = self
            .url
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/');
        let name = path.rsplit(['/', ':', '@']).next().unwrap_or_default();
        if name.is_empty() || name.starts_with('.') {
            "repository"
        } else {
            name
        }
    }

    /// The whole address, without credentials.
    pub fn shown(&self) -> String {
        let folder = match self.folder.as_os_str().is_empty() {
            true => String::new(),
            false => format!("//{}", self.folder.display()),
        };
        let reference =
            (self.reference.as_ref()).map_or(String::new(), |name| format!("?ref={name}"));
        format!("{PREFIX}{}{folder}{reference}", address::shown(&self.url))
    }
}

fn split_query(written: &str) -> (&str, &str) {
    let address = written.strip_prefix(PREFIX).unwrap_or(written);
    address.split_once('?').unwrap_or((address, ""))
}

/// A `+` stays one, as tags such as `v1+build` have it.
fn parameters(query: &str) -> impl Iterator<Item = (String, String)> {
    query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            (key.to_owned(), value.into_owned())
        })
}

fn after_scheme(place: &str) -> usize {
    place.find("://").map_or(0, |start| start + "://".len())
}

fn split_folder(place: &str) -> Option<(&str, &str)> {
    let start = after_scheme(place);
    Some(place.split_at(start + place[start..].find("//")?))
}

fn split_after_suffix(place: &str) -> Option<(&str, &str)> {
    let whole = format!("{place}/");
    if let Some(start) = whole.find("/_git/").map(|start| start + "/_git/".len()) {
        return Some(place.split_at(start + whole[start..].find('/')?));
    }
    Some(place.split_at(whole.find(".git/")? + ".git".len()))
}

/// With nothing to mark its end, a repository is a host, an owner and a name.
fn split_after_name(place: &str) -> (&str, &str) {
    let start = after_scheme(place);
    let mut slashes = place[start..].match_indices('/');
    let end = slashes
        .nth(if start == 0 { 1 } else { 2 })
        .filter(|_| !place.starts_with("file://"));
    place.split_at(end.map_or(place.len(), |(end, _)| start + end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_terraforms_form() {
        for (written, url, folder, reference) in [
            (
                "git::https://h/a.git//b/c?ref=v1+2",
                "https://h/a.git",
                "b/c",
                Some("v1+2"),
            ),
            ("git::git@h:a/b.git//c", "git@h:a/b.git", "c", None),
            (
                "git::file:///srv/a?ref=x%2Fy",
                "file:///srv/a",
                "",
                Some("x/y"),
            ),
            ("git::../a//./b/", "../a", "b", None),
        ] {
            let address = GitAddress::parse(written, "".as_ref()).unwrap();
            assert_eq!((&*address.url, &*address.folder), (url, folder.as_ref()));
            assert_eq!(address.reference.as_deref(), reference);
        }
        for (written, cause) in [
            ("git::", "no repository"),
            ("git::--option", "no repository"),
            ("git::https://h/a?tag=1", "only `?ref=`"),
            ("git::https://h/a?ref=-x", "not the name of"),
            ("git::https://h/a//../b", "cannot have `..`"),
            ("git::http://example.com/a", "plain HTTP"),
        ] {
            let error = GitAddress::parse(written, "".as_ref()).unwrap_err();
            assert!(error.to_string().contains(cause), "{written}: {error}");
        }
    }

    #[test]
    fn reads_kustomizes_forms() {
        let read = |written| {
            GitAddress::of_kustomize(written, "".as_ref()).map(|address| address.unwrap().shown())
        };
        for (written, expected) in [
            (
                "github.com/a/b/c/d?ref=v1",
                "https://github.com/a/b//c/d?ref=v1",
            ),
            ("https://github.com/a/b", "https://github.com/a/b"),
            (
                "https://h/a/b/c.git/d?version=1&timeout=9",
                "https://h/a/b/c.git//d?ref=1",
            ),
            ("https://h/a/_git/b/c", "https://h/a/_git/b//c"),
            ("git@h:a/b/c", "git@h:a/b//c"),
            ("ssh://git@h/a/b//c", "ssh://h/a/b//c"),
            ("file:///srv/a/b//c", "file:///srv/a/b//c"),
        ] {
            assert_eq!(read(written), Some(format!("git::{expected}")));
        }
        // A login is never shown, and git still gets it.
        let with_login = GitAddress::of_kustomize("ssh://git@h/a/b//c", "".as_ref());
        assert_eq!(with_login.unwrap().unwrap().url, "ssh://git@h/a/b");
        for file in [
            "../base",
            "https://github.com/a/b/releases/download/v1/c.yaml",
            "https://h/install",
        ] {
            assert_eq!(read(file), None);
        }
    }
}
