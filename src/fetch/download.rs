//! One file over HTTP.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::redirect::Policy;

use super::address;
use crate::progress::Step;
use crate::{interrupt, tools};

const MOST_REDIRECTS: usize = 10;

struct Limits {
    mebibytes: u64,
    silence: Duration,
    whole: Duration,
}

const LIMITS: Limits = Limits {
    mebibytes: 32,
    silence: Duration::from_secs(30),
    whole: Duration::from_secs(5 * 60),
};

pub(crate) async fn download(address: &str, step: &Step) -> Result<Vec<u8>> {
    let progress = |bytes| step.progress(size(bytes));
    interrupt::or_interrupted(within(&LIMITS, address, progress)).await?
}

pub(super) fn size(bytes: usize) -> String {
    indicatif::HumanBytes(bytes as u64).to_string()
}

async fn within(limits: &Limits, address: &str, progress: impl Fn(usize)) -> Result<Vec<u8>> {
    let explain = |error: anyhow::Error| match error.downcast_ref::<reqwest::Error>() {
        Some(cause) if cause.is_timeout() => anyhow!(
            "it took too long: the limits are {} without an answer, and {} in all",
            humantime::format_duration(limits.silence),
            humantime::format_duration(limits.whole)
        ),
        _ => error,
    };
    let (url, login) = address::split_login(address);
    let starts_exposed = address::is_exposed(&url);
    let redirects = Policy::custom(move |attempt| {
        if attempt.previous().len() > MOST_REDIRECTS {
            attempt.error("it redirects too often")
        } else if address::is_exposed(attempt.url().as_str()) && !starts_exposed {
            attempt.error("it redirects to plain HTTP")
        } else {
            attempt.follow()
        }
    });
    // A proxy cannot reach this machine's server, and would be sent the login in plain text.
    let client = match address::is_loopback(&url) {
        true => tools::http_client().no_proxy(),
        false => tools::http_client(),
    };
    let client = client
        .user_agent(concat!("stackctl/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .referer(false)
        .connect_timeout(limits.silence)
        .read_timeout(limits.silence)
        .timeout(limits.whole)
        .build()
        .context("cannot set up HTTPS")?;
    let mut request = client.get(address::parse(&url)?);
    if let Some(login) = login {
        request = request.basic_auth(login.username, login.password);
    }
    (tools::receive(request, limits.mebibytes, progress).await).map_err(explain)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Sends the response and keeps the connection open.
    async fn failure_of(response: String, silence: Duration) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "http://{}/file?token=hidden",
            listener.local_addr().unwrap()
        );
        tokio::spawn(async move {
            let (mut connection, _) = listener.accept().await.unwrap();
            assert!(connection.read(&mut [0; 4096]).await.unwrap() > 0);
            let _ = connection.write_all(response.as_bytes()).await;
            std::future::pending::<()>().await;
        });
        let limits = Limits {
            mebibytes: 1,
            silence,
            ..LIMITS
        };
        format!("{:#}", within(&limits, &url, drop).await.unwrap_err())
    }

    #[tokio::test]
    async fn gives_up_on_a_server_that_stalls_or_sends_too_much() {
        let head = "HTTP/1.1 200 OK\r\n";
        let (patient, hasty) = (LIMITS.silence, Duration::from_millis(200));
        for (response, silence, cause) in [
            (String::new(), hasty, "it took too long"),
            (format!("{head}\r\nsome"), hasty, "it took too long"),
            (
                format!("{head}content-length: 9999999\r\n\r\n"),
                patient,
                "the limit is 1 MiB",
            ),
            (
                format!("{head}\r\n{}", "x".repeat(2 << 20)),
                patient,
                "the limit is 1 MiB",
            ),
            ("HTTP/1.1 404 -\r\n\r\n".into(), patient, "404 Not Found"),
        ] {
            let failure = failure_of(response, silence).await;
            assert!(
                failure.contains(cause) && !failure.contains("hidden"),
                "{failure}"
            );
        }
    }
}
