//! Asks a registry whether it has an image, and for which architectures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use serde_json::Value;

use super::address::{self, Login};
use crate::object::workload::items;
use crate::tools;

const PATIENCE: Duration = Duration::from_secs(3);
const DOCKER_HUB: &str = "registry-1.docker.io";
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Image {
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub reference: String,
}

pub(crate) enum Presence {
    /// With the tags that its repository has, as far as they are told.
    Missing(Vec<String>),
    /// For these architectures. There are none if the registry does not say.
    Present(BTreeSet<String>),
}

impl Image {
    /// As a container runtime reads it.
    pub(crate) fn parse(written: &str) -> Option<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?x-u) ^ (?: (?<registry> localhost | [\w.-]+ [.:] [\w.:-]+ ) / )?
                (?<repository> [a-z0-9][a-z0-9._-]* (?: /[a-z0-9][a-z0-9._-]* )* )
                (?: : (?<tag> \w[\w.-]* ) )? (?: @ (?<digest> \w+:\w+ ) )? $";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let parts = FORM.captures(written)?;
        let part = |name| parts.name(name).map(|it| it.as_str());
        let (registry, path) = (
            canonical(part("registry").unwrap_or(DOCKER_HUB)),
            part("repository")?,
        );
        let is_official = registry == DOCKER_HUB && !path.contains('/');
        Some(Self {
            registry: registry.to_owned(),
            repository: format!("{}{path}", if is_official { "library/" } else { "" }),
            reference: part("digest")
                .or(part("tag"))
                .unwrap_or("latest")
                .to_owned(),
        })
    }

    /// From the `auths` of a Docker configuration, as a pull secret has it.
    fn login(&self, configuration: &Value) -> Option<Login> {
        let is_ours = |key: &str| {
            let host = key.rsplit("://").next().and_then(|it| it.split('/').next());
            host.map(canonical) == Some(&self.registry)
        };
        let (_, entry) = configuration["auths"]
            .as_object()?
            .iter()
            .find(|it| is_ours(it.0))?;
        let pair = match entry["auth"].as_str() {
            Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?,
            None => format!(
                "{}:{}",
                entry["username"].as_str()?,
                entry["password"].as_str()?
            ),
        };
        let (username, password) = pair.split_once(':')?;
        Some(Login {
            username: username.to_owned(),
            password: Some(password.to_owned()),
        })
    }
}

fn canonical(registry: &str) -> &str {
    match registry {
        "docker.io" | "index.docker.io" => DOCKER_HUB,
        other => other,
    }
}

/// Each image comes with its pod's pull secrets. One that the result lacks cannot be known.
pub(crate) async fn look_up(images: BTreeMap<Image, Vec<Value>>) -> BTreeMap<Image, Presence> {
    let clients = [const { std::cell::OnceCell::new() }; 2];
    let lookups = images.into_iter().map(async |(image, pull_secrets)| {
        let is_local = address::is_loopback(&format!("http://{}", image.registry));
        let client = clients[usize::from(is_local)].get_or_init(|| {
            let client =
                tools::http_client().user_agent(concat!("stackctl/", env!("CARGO_PKG_VERSION")));
            if is_local { client.no_proxy() } else { client }
                .build()
                .ok()
        });
        let mut registry = Registry {
            client: client.as_ref()?,
            // Container runtimes reach only their own machine without TLS.
            root: format!(
                "{}://{}/v2",
                if is_local { "http" } else { "https" },
                image.registry
            ),
            login: pull_secrets.iter().find_map(|it| image.login(it)),
            token: None,
        };
        let presence = tokio::time::timeout(PATIENCE, registry.presence(&image))
            .await
            .ok()??;
        // Some registries deny that they have what a stranger may not see.
        let may_hide = !pull_secrets.is_empty() && registry.login.is_none();
        let is_doubtful =
            may_hide && matches!(&presence, Presence::Missing(tags) if tags.is_empty());
        (!is_doubtful).then_some((image, presence))
    });
    futures::future::join_all(lookups)
        .await
        .into_iter()
        .flatten()
        .collect()
}

struct Registry<'a> {
    client: &'a Client,
    root: String,
    login: Option<Login>,
    token: Option<String>,
}

impl Registry<'_> {
    async fn presence(&mut self, image: &Image) -> Option<Presence> {
        let Image {
            repository,
            reference,
            ..
        } = image;
        let answer = self
            .get(&format!("{repository}/manifests/{reference}"))
            .await?;
        if answer.status() == StatusCode::NOT_FOUND {
            // A proxy, or a server that is no registry, has nothing at all.
            let root = self.get("").await?.status();
            if root != StatusCode::OK && root != StatusCode::UNAUTHORIZED {
                return None;
            }
            let listed = json(self.get(&format!("{repository}/tags/list?n=1000")).await?).await;
            let tags = items(listed.as_ref().map_or(&Value::Null, |it| &it["tags"])).iter();
            return Some(Presence::Missing(
                tags.filter_map(Value::as_str).map(str::to_owned).collect(),
            ));
        }
        let manifest = json(answer).await?;
        let platforms = match manifest["config"]["digest"].as_str() {
            Some(digest) => {
                vec![json(self.get(&format!("{repository}/blobs/{digest}")).await?).await?]
            }
            None => items(&manifest["manifests"])
                .iter()
                .map(|it| it["platform"].clone())
                .collect(),
        };
        let architectures = platforms
            .iter()
            .filter_map(|it| it["architecture"].as_str());
        // An index lists its attestations as `unknown`.
        let architectures = architectures.filter(|it| !matches!(*it, "" | "unknown"));
        Some(Presence::Present(
            architectures.map(str::to_owned).collect(),
        ))
    }

    async fn get(&mut self, path: &str) -> Option<Response> {
        let answer = self.request(path).send().await.ok()?;
        let challenge = answer.headers().get(header::WWW_AUTHENTICATE);
        let challenge = challenge.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let Some(challenge) =
            challenge.filter(|_| self.token.is_none() && !answer.status().is_success())
        else {
            return Some(answer);
        };
        let parameter = |name: &str| {
            challenge
                .split_once(&format!("{name}=\""))?
                .1
                .split('"')
                .next()
        };
        let mut realm =
            address::parse(parameter("realm").filter(|it| !address::is_exposed(it))?).ok()?;
        let given = ["service", "scope"]
            .into_iter()
            .filter_map(|it| Some((it, parameter(it)?)));
        realm.query_pairs_mut().extend_pairs(given);
        let granted = json(self.logged_in(self.client.get(realm)).send().await.ok()?).await?;
        self.token = Some(
            granted
                .get("token")
                .or(granted.get("access_token"))?
                .as_str()?
                .to_owned(),
        );
        self.request(path).send().await.ok()
    }

    fn request(&self, path: &str) -> RequestBuilder {
        let request = self.client.get(format!("{}/{path}", self.root));
        let request = request.header(header::ACCEPT, MANIFESTS);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => self.logged_in(request),
        }
    }

    fn logged_in(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            Some(login) => request.basic_auth(&login.username, login.password.as_ref()),
            None => request,
        }
    }
}

async fn json(answer: Response) -> Option<Value> {
    serde_json::from_slice(&answer.error_for_status().ok()?.bytes().await.ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_name_as_a_runtime_does() {
        for (written, expected) in [
            ("nginx", "registry-1.docker.io library/nginx latest"),
            (
                "docker.io/nginx:1.27",
                "registry-1.docker.io library/nginx 1.27",
            ),
            ("valkey/valkey:8", "registry-1.docker.io valkey/valkey 8"),
            ("localhost/a", "localhost a latest"),
            (
                "127.0.0.1:5000/a/b:v1@sha256:ab",
                "127.0.0.1:5000 a/b sha256:ab",
            ),
        ] {
            let it = Image::parse(written).unwrap();
            assert_eq!(
                [it.registry, it.repository, it.reference].join(" "),
                expected
            );
        }
        for wrong in ["Nginx", "a b", "a/../b", "a:1?b", ""] {
            assert_eq!(Image::parse(wrong), None, "{wrong}");
        }
    }
}
