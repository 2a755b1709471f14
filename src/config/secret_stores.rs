//! From a secret's address to the command that reads it, and from what that prints to the secret.
//! assets/secret-stores.hcl describes the stores.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use hcl::edit::structure::Block;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::vault::{STAND_IN, Vault};
use super::{File, Scope, Value};
use crate::diagnostic::{Diagnostic, MissingInput, Source};
use crate::embedded::ASSETS;
use crate::secrets::Secrets;
use crate::yaml;

const FILE: &str = "secret-stores.hcl";
const DOCUMENT: &str = "document";

static STORES: LazyLock<File> = LazyLock::new(|| {
    let text = ASSETS.get_file(FILE).and_then(|it| it.contents_utf8());
    let source = Source::new(FILE, Path::new("."), text.unwrap_or_default());
    File::parse(source).expect("the embedded stores parse")
});

/// One run of a store's program. Several addresses may share it.
#[derive(Clone, Deserialize)]
pub struct StoreRequest {
    /// The address without its key, as messages name it.
    pub entry_name: String,
    pub program: String,
    pub arguments: Vec<String>,
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// Patterns for what the program says when it fails.
    when_missing: String,
    when_logged_out: String,
    when_down: String,
    login: String,
    example: String,
    parameters: Vec<String>,
    /// Where the secret is in the store's document.
    keys: Vec<String>,
}

impl StoreRequest {
    /// Equal for two that would print the same.
    pub(super) fn identity(&self) -> String {
        json!([self.program, self.arguments, self.environment]).to_string()
    }

    pub fn refusal(&self, cause: impl std::fmt::Display) -> Diagnostic {
        let name = &self.entry_name;
        Diagnostic::error(format!("cannot read the secret {name}: {cause}"))
    }

    /// `said` is what the program wrote to standard error.
    pub fn failure(&self, said: &str) -> Diagnostic {
        let says = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.is_match(said));
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        let quoted = format!("`{}` says: {said:.600}", self.program);
        if says(&self.when_missing) {
            let missing = self.refusal("the store has no such secret").help(quoted);
            return missing.help(format!("an address looks like {}", self.example));
        }
        let failure = if says(&self.when_down) {
            let down = self.refusal("the store does not answer").help(quoted);
            down.help("check its address and your network, and run the command again")
        } else if says(&self.when_logged_out) {
            let cause = "you are not logged in, your login has expired, or it may not read this";
            self.refusal(cause).help(quoted).help(&self.login)
        } else {
            self.refusal(quoted)
        };
        failure.lacking(MissingInput::Key)
    }
}

/// The secret at an address such as `vault://secret/shop#/token`.
pub fn read_secret(address: &str, vault: &Vault) -> Result<String, Diagnostic> {
    let (store, scope, request) = resolve(address)?;
    let output = match vault.output(&request) {
        Err(lack) if vault.stands_in_for(address, &lack) => return Ok(STAND_IN.into()),
        output => output?,
    };
    // A parser's complaint may quote the secret.
    let unreadable = || request.refusal(format!("`{}` has printed no text", request.program));
    let output = std::str::from_utf8(&output).map_err(|_| unreadable())?;
    let document = store.body.get_attribute(DOCUMENT).and_then(|it| {
        let scope = scope.with("output", output.into());
        scope.evaluate(&STORES.source, &it.value).ok()?.to_json()
    });
    pick(document.ok_or_else(unreadable)?, &request)
}

fn resolve(address: &str) -> Result<(&'static Block, Scope, StoreRequest), Diagnostic> {
    let (entry_name, fragment) = address.split_once('#').unwrap_or((address, ""));
    let (place, query) = entry_name.split_once('?').unwrap_or((entry_name, ""));
    let (scheme, path) = place.split_once("://").unwrap_or(("", place));
    let (store, decoded) = (store_for(scheme)?, |text| {
        percent_decode_str(text).decode_utf8_lossy()
    });
    let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let fragment = Vec::from_iter(fragment.split('/').filter(|it| !it.is_empty()).map(decoded));
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let path = decoded(path);
    let mut settings = json!({
        "scheme": scheme, "path": path, "query": query, "fragment": fragment, "keys": fragment,
        "variables": BTreeMap::from_iter(variables), "entry_name": place,
    });
    let given = settings.as_object().into_iter().flatten();
    let mut scope = given.fold(Scope::new(&Secrets::default()), |scope, (name, value)| {
        scope.with(name, Value::from_json(value))
    });
    let invalid =
        |cause: String| Diagnostic::error(format!("cannot read the secret {place}: {cause}"));
    for setting in store.body.attributes() {
        let name = setting.key.as_str();
        if name != DOCUMENT {
            let value = scope.evaluate(&STORES.source, &setting.value);
            let value =
                value.map_err(|found| invalid(found.iter().map(|it| &*it.message).collect()))?;
            settings[name] = value.to_json().unwrap_or_default();
            scope = scope.with(name, value);
        }
    }
    let request =
        StoreRequest::deserialize(settings).map_err(|error| invalid(error.to_string()))?;
    // A program would take these for an option, or for a file to read.
    if path.is_empty() || path.starts_with('-') || path.contains("://") {
        let example = format!("write it like {}", request.example);
        return Err(invalid("its path is not valid".into()).help(example));
    }
    let is_taken = |name: &&str| request.parameters.iter().any(|it| it == name);
    if let Some(name) = query.keys().map(|it| &**it).find(|it| !is_taken(it)) {
        let unknown = invalid(format!("its store takes no parameter `{name}`"));
        let help = format!("stackctl reads it with your own login: {}", request.login);
        return Err(unknown.suggest(name, &request.parameters).help(help));
    }
    Ok((store, scope, request))
}

fn store_for(scheme: &str) -> Result<&'static Block, Diagnostic> {
    let schemes = |store: &'static Block| store.labels.iter().map(|it| it.as_str());
    let mut stores = STORES.body.blocks();
    let found = stores.find(|store| schemes(store).any(|it| it == scheme));
    found.ok_or_else(|| {
        let known = STORES.body.blocks().flat_map(schemes);
        let known = Vec::from_iter(known.map(|it| format!("{it}://"))).join(", ");
        let message = match scheme.strip_prefix("ref+") {
            Some(_) => "write a secret's address without `ref+`".to_owned(),
            None if scheme.is_empty() => "a secret's address starts with its store".to_owned(),
            None => format!("stackctl knows no secret store `{scheme}`"),
        };
        Diagnostic::error(message).help(format!("it reads {known}"))
    })
}

fn pick(mut document: Json, request: &StoreRequest) -> Result<String, Diagnostic> {
    for key in &request.keys {
        if let Some(text) = document.as_str() {
            let parsed = serde_json::from_str(text).ok();
            document = (parsed.or_else(|| yaml::documents(text).ok()?.pop())).unwrap_or_default();
        }
        let Some(fields) = document.as_object_mut() else {
            let cause = format!("it is no JSON or YAML mapping, so it has no key `{key}`");
            return Err(request.refusal(cause).help("check what follows the `#`"));
        };
        document = fields.remove(key).ok_or_else(|| {
            let missing = request.refusal(format!("it has no key `{key}`"));
            missing.suggest(key, fields.keys())
        })?;
    }
    match document {
        Json::String(text) => Ok(text),
        Json::Number(_) | Json::Bool(_) => Ok(document.to_string()),
        _ => Err(request
            .refusal("it is not a single value")
            .help(format!("name one key, as in {}", request.example))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As each program's documentation has it.
    #[test]
    fn an_address_becomes_its_programs_command() {
        for (address, command) in [
            ("vault://kv/shop/token", "vault kv get -format=json kv/shop"),
            (
                "openbao://kv/data/shop?version=2#/token",
                "bao read -format=json kv/data/shop version=2",
            ),
            (
                "awsssm://shop?region=eu-west-1#/a/b",
                "aws ssm get-parameter --output=json --with-decryption --name=/shop/a/b --region=eu-west-1",
            ),
            (
                "gcpsecrets://acme/token?version=3#/a",
                "gcloud secrets versions access --quiet --secret=token --project=acme 3",
            ),
            (
                "gcpsecrets://token",
                "gcloud secrets versions access --quiet --secret=token latest",
            ),
            (
                "azurekeyvault://acme/token/01ab",
                "az keyvault secret show --output=json --id=https://acme.vault.azure.net/secrets/token/01ab",
            ),
            (
                "op://Team%20A/shop/password",
                "op read --no-newline op://Team A/shop/password",
            ),
        ] {
            let (.., it) = resolve(address).unwrap();
            assert_eq!(
                format!("{} {}", it.program, it.arguments.join(" ")),
                command
            );
        }
    }

    #[test]
    fn a_wrong_address_names_its_fault() {
        for (address, fault) in [
            ("ref+vault://kv/a#/b", "without `ref+`"),
            ("kv/a", "starts with its store"),
            ("echo://a", "no secret store `echo`"),
            ("vault://-help#/b", "path is not valid"),
            ("awssecrets://file:///etc/passwd", "path is not valid"),
            ("vault://kv/a?role_id=1#/b", "no parameter `role_id`"),
        ] {
            let message = resolve(address).err().unwrap().message;
            assert!(message.contains(fault), "{message}");
        }
    }
}
