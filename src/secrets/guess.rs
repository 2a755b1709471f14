//! A guess at which of a release's values are secrets.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(pass(word|wd|phrase)?|pwd|secret|token|credentials?|[a-z][_.-]?key|salt|dsn|auth)s?$",
    )
});

/// Such a value says where a secret is, or is no secret at all.
static HARMLESS_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^existing|pullsecrets?$|(topology|public|label|password|secretref)[_.-]?key$|bypass$",
    )
});

static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)://[^/\s:@]*:[^/\s@]+@|PRIVATE KEY-----|(password|secret|token)\s*[=:]\s*\S|hooks\.slack\.com/",
    )
});

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is valid")
}

/// Their paths.
pub(crate) fn likely(values: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    visit(values, "", false, &mut paths);
    paths
}

/// Whether a key on the way to it, or its own text, suggests a secret.
pub(crate) fn is_suspect(path: &str, text: &str) -> bool {
    path.split(['.', '[', ']', '"']).any(is_secret_name) || SECRET_TEXT.is_match(text)
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAME.is_match(name) && !HARMLESS_NAME.is_match(name)
}

fn visit(value: &Value, path: &str, is_named_so: bool, paths: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                // As in a container's `env`, or in a JSON patch.
                let patched = value["path"].as_str().filter(|_| value["op"].is_string());
                let name = value["name"]
                    .as_str()
                    .or(patched)
                    .filter(|_| key == "value")
                    .unwrap_or(key);
                let is_among_secrets =
                    path.to_lowercase().ends_with("secrets") && is_named_so && key != "name";
                let inner = format!("{path}.{key}");
                visit(
                    field,
                    inner.trim_start_matches('.'),
                    is_among_secrets || is_secret_name(name),
                    paths,
                );
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(item, &format!("{path}[{index}]"), is_named_so, paths);
            }
        }
        Value::String(text) if (is_named_so && !text.is_empty()) || SECRET_TEXT.is_match(text) => {
            paths.push(path.to_owned())
        }
        Value::Number(_) if is_named_so => paths.push(path.to_owned()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn tells_secrets_from_the_names_of_secrets() {
        let values = json!({
            "auth": {"password": "a", "existingSecret": "b", "username": "c", "adminPassword": "", "enabled": true},
            "env": [{"name": "API_KEY", "value": "d"}, {"name": "REGION", "value": "e"}],
            "imagePullSecrets": ["f"],
            "secrets": {"github": "g"},
            "tolerations": [{"key": "h", "topologyKey": "i"}],
            "url": "postgres://me:j@db/app",
        });
        assert_eq!(
            super::likely(&values),
            ["auth.password", "env[0].value", "secrets.github", "url"]
        );
    }
}
