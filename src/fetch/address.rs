//! Addresses, and the credentials in them, which stay out of arguments, messages and names.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::Url;

use crate::diagnostic::{Diagnostic, MissingInput};
use crate::kubernetes;

#[derive(Clone)]
pub(super) struct Login {
    pub username: String,
    /// `None` where a token stands alone before the `@`.
    pub password: Option<String>,
}

/// A URL without its user name and password, and those.
pub(super) fn split_login(address: &str) -> (String, Option<Login>) {
    let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
    let Some(mut url) = Url::parse(address).ok().filter(has_login) else {
        return (address.to_owned(), None);
    };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = Login {
        username: decode(url.username()),
        password: url.password().map(decode),
    };
    // These fail only for a URL with no host, which has no login either.
    let _ = (url.set_username(""), url.set_password(None));
    (url.into(), Some(login))
}

/// For messages: without the login, and without the query, which often holds a token.
pub fn shown(address: &str) -> String {
    let (url, _) = split_login(address);
    url.split('?').next().unwrap_or_default().to_owned()
}

/// What a program printed, with each URL in it as [`shown`] gives it.
pub fn without_credentials(message: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(://)(?:[^/\s]*@)?([^?\s"']*)(?:\?[^\s"']*)?"#).expect("the pattern is valid")
    });
    URL.replace_all(message, "$1$2").into_owned()
}

/// The error does not quote the address, since its login could not be told from the rest.
pub(super) fn parse(address: &str) -> Result<Url> {
    match Url::parse(address) {
        Ok(url) => Ok(url),
        Err(cause) if address.contains('@') => {
            bail!("this is not a URL: {cause}; put a user name or a password through `urlencode`")
        }
        Err(cause) => bail!("this is not a URL: {cause}"),
    }
}

pub fn is_url(written: &str) -> bool {
    ["https://", "http://"].iter().any(|scheme| {
        written
            .get(..scheme.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    })
}

pub(super) fn check_protected(url: &str) -> Result<()> {
    parse(url)?;
    if is_exposed(url) {
        bail!(
            "{} is plain HTTP, so anyone on the way could change it; use https://",
            shown(url)
        );
    }
    Ok(())
}

/// Many chart repositories have no TLS, and a pin makes up for that.
pub(super) fn check_unpinned_chart(url: &str) -> Result<(), Diagnostic> {
    if !is_exposed(url) {
        return Ok(());
    }
    let shown = shown(url);
    Err(Diagnostic::error(format!("{shown} is plain HTTP, so anyone on the way could change the chart"))
        .help("use https://, or run `stackctl lock` on a network that you trust, which pins the chart's content")
        .lacking(MissingInput::LockEntry))
}

pub(super) fn is_loopback(address: &str) -> bool {
    let host = Url::parse(address).ok().and_then(|url| {
        let host = url.host_str()?;
        format!("http://{host}").parse().ok()
    });
    host.is_some_and(|host| kubernetes::is_loopback(&host))
}

/// Whether anyone on the way could read it, or change what it answers.
pub(super) fn is_exposed(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| url.scheme() == "http") && !is_loopback(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_http_beyond_this_machine_is_exposed() {
        for address in [
            "http://example.com/a",
            "HTTP://localhost.example.com",
            "http://127.0.0.1@example.com",
        ] {
            assert!(is_exposed(address), "{address}");
        }
        for address in [
            "https://example.com",
            "http://me:pw@127.0.0.1:80/a",
            "http://[::1]:8",
            "http://localhost",
        ] {
            assert!(!is_exposed(address), "{address}");
        }
    }

    #[test]
    fn a_message_gets_neither_login_nor_query() {
        assert_eq!(
            shown("https://token@example.com/a?key=b"),
            "https://example.com/a"
        );
        assert_eq!(
            without_credentials("GET 'https://me:pw@host/a?key=b': 401"),
            "GET 'https://host/a': 401"
        );
        let error = parse("https://me:pass/word@example.com")
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("urlencode") && !error.contains("pass/"),
            "{error}"
        );
    }
}
