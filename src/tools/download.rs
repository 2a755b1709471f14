//! Receiving a file over HTTP, and saving a program whose checksum is known.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Error, RequestBuilder};
use tempfile::NamedTempFile;

use crate::hash::sha256;

const MOST_MEBIBYTES: u64 = 64;

/// A client builder with TLS set up, which reqwest leaves to its user.
pub fn http_client() -> reqwest::ClientBuilder {
    crate::tls::set_up();
    reqwest::Client::builder()
}

/// `destination` appears only once it is whole and verified.
pub(super) async fn program(url: &str, expected: &str, destination: &Path) -> Result<()> {
    let bytes = fetch(url).await;
    let bytes = bytes.with_context(|| format!("cannot download {url}"))?;
    let found = sha256(&bytes);
    if found != expected {
        bail!("{url} has the SHA-256 {found}, not {expected}, so it was not used");
    }
    let save = || -> Result<()> {
        let mut file = NamedTempFile::new_in(destination.parent().context("no folder")?)?;
        file.write_all(&bytes)?;
        let executable = std::fs::Permissions::from_mode(0o755);
        file.as_file().set_permissions(executable)?;
        Ok(file.into_temp_path().persist(destination)?)
    };
    save().with_context(|| format!("cannot write {}", destination.display()))
}

async fn fetch(url: &str) -> Result<Vec<u8>> {
    let client = http_client()
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60));
    receive(client.build()?.get(url), MOST_MEBIBYTES, drop).await
}

/// The body of a successful answer. `progress` is told its size at each MiB. No error quotes the
/// URL, which may hold a token.
pub(crate) async fn receive(
    request: RequestBuilder,
    most_mebibytes: u64,
    progress: impl Fn(usize),
) -> Result<Vec<u8>> {
    let mut response = request.send().await.map_err(Error::without_url)?;
    if !response.status().is_success() {
        bail!("the server answered {}", response.status());
    }
    let check_size = |size: u64| match size > most_mebibytes << 20 {
        true => bail!("it is too large: the limit is {most_mebibytes} MiB"),
        false => Ok(()),
    };
    check_size(response.content_length().unwrap_or(0))?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::without_url)? {
        let mebibytes_before = bytes.len() >> 20;
        bytes.extend_from_slice(&chunk);
        check_size(bytes.len() as u64)?;
        if bytes.len() >> 20 > mebibytes_before {
            progress(bytes.len());
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const BODY: &str = "#!/bin/sh\n";

    async fn serve(response: String) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/file", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut connection, _) = listener.accept().await.unwrap();
            assert!(connection.read(&mut [0; 4096]).await.unwrap() > 0);
            connection.write_all(response.as_bytes()).await.unwrap();
        });
        url
    }

    fn success(length: usize, body: &str) -> String {
        format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}")
    }

    #[tokio::test]
    async fn follows_a_redirect_and_saves_an_executable() {
        let folder = tempfile::tempdir().unwrap();
        let destination = folder.path().join("program");
        let target = serve(success(BODY.len(), BODY)).await;
        let url = serve(format!("HTTP/1.1 302 Found\r\nlocation: {target}\r\n\r\n")).await;
        let expected = sha256(BODY);
        program(&url, &expected, &destination).await.unwrap();
        assert_eq!(std::fs::read_to_string(&destination).unwrap(), BODY);
        let mode = destination.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o755);
    }

    #[tokio::test]
    async fn keeps_nothing_of_a_bad_download() {
        let folder = tempfile::tempdir().unwrap();
        let expected = sha256(BODY);
        for (response, cause) in [
            (success(5, "other"), "so it was not used"),
            (success(500, BODY), "cannot download"),
            ("HTTP/1.1 404 Not Found\r\n\r\n".to_owned(), "404"),
        ] {
            let url = serve(response).await;
            let error = program(&url, &expected, &folder.path().join("program")).await;
            assert!(format!("{:#}", error.unwrap_err()).contains(cause));
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }
}
