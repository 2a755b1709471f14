//! What a pod asks of a node and of a quota.

use std::collections::BTreeMap;

use serde_json::Value;

use super::workload::{containers, items};

/// By resource, such as `cpu`, in its base unit.
pub(crate) type Amounts = BTreeMap<String, f64>;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ei", (1u64 << 60) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Ki", 1024.0),
    ("E", 1e18),
    ("P", 1e15),
    ("T", 1e12),
    ("G", 1e9),
    ("M", 1e6),
    ("k", 1e3),
    ("m", 1e-3),
    ("u", 1e-6),
    ("n", 1e-9),
];

pub(crate) fn quantity(written: &Value) -> Option<f64> {
    let Some(text) = written.as_str() else {
        return written.as_f64();
    };
    let mut scaled =
        (SUFFIXES.iter()).filter_map(|(it, unit)| Some((text.strip_suffix(it)?, *unit)));
    let (number, unit) = scaled.next().unwrap_or((text, 1.0));
    Some(number.parse::<f64>().ok()? * unit)
}

/// Sums of fractions of a core are not exact.
pub(crate) fn exceeds(amount: f64, most: f64) -> bool {
    amount > most + 1e-6
}

pub(crate) fn shown(resource: &str, amount: f64) -> String {
    let is_bytes = resource.contains("memory") || resource.contains("storage");
    let mut units = SUFFIXES[..6].iter().filter(|_| is_bytes && amount > 0.0);
    match units.find(|(_, unit)| amount % unit == 0.0) {
        Some((suffix, unit)) => format!("{}{suffix}", amount / unit),
        None => format!("{}", (amount * 1000.0).round() / 1000.0),
    }
}

pub(crate) fn amounts(map: &Value) -> Amounts {
    let fields = map.as_object().into_iter().flatten();
    (fields.filter_map(|(name, it)| Some((name.clone(), quantity(it)?)))).collect()
}

/// `side` is `requests` or `limits`. A limit is also the request, where there is none.
pub(crate) fn of_container(container: &Value, side: &str) -> Amounts {
    let mut all = amounts(&container["resources"]["limits"]);
    all.extend(amounts(&container["resources"][side]));
    all
}

pub(crate) fn of_pod(spec: &Value, side: &str) -> Amounts {
    let initial = items(&spec["initContainers"]).iter();
    let (sidecars, first): (Vec<_>, Vec<_>) =
        initial.partition(|it| it["restartPolicy"] == "Always");
    let mut total = Amounts::new();
    for container in items(&spec["containers"]).iter().chain(sidecars) {
        for (name, amount) in of_container(container, side) {
            *total.entry(name).or_default() += amount;
        }
    }
    for (name, amount) in first.into_iter().flat_map(|it| of_container(it, side)) {
        let most = total.entry(name).or_default();
        *most = most.max(amount);
    }
    total.extend(amounts(&spec["resources"][side]));
    total
}

/// The pod with the requests and limits that these LimitRanges fill in.
pub(crate) fn with_defaults(spec: &Value, ranges: &[&Value]) -> Value {
    let mut spec = spec.clone();
    for list in ["initContainers", "containers"] {
        let listed = spec.get_mut(list).and_then(Value::as_array_mut);
        for container in listed.into_iter().flatten().filter(|it| it.is_object()) {
            let mut filled = serde_json::Map::new();
            for (side, fallbacks) in [
                ("limits", &["max", "default"][..]),
                ("requests", &["min", "max", "default", "defaultRequest"]),
            ] {
                let defaults = container_rules(ranges)
                    .flat_map(|rule| fallbacks.iter().flat_map(|it| amounts(&rule[it])));
                let all = defaults.chain(of_container(container, side));
                filled.insert(side.into(), all.collect());
            }
            container["resources"] = filled.into();
        }
    }
    spec
}

fn container_rules<'a>(ranges: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    let rules = ranges.iter().flat_map(|it| items(&it["spec"]["limits"]));
    rules.filter(|it| it["type"] == "Container")
}

/// The first bound of these LimitRanges that a container is outside. The pod has its defaults.
pub(crate) fn out_of_range(spec: &Value, ranges: &[&Value]) -> Option<String> {
    containers(spec).find_map(|container| {
        let name = container["name"].as_str().unwrap_or_default();
        let [requests, limits] = ["requests", "limits"].map(|it| of_container(container, it));
        let beyond = |own: &Amounts, what: &str, bounds: &Amounts, bound: &str| {
            bounds.iter().find_map(|(resource, edge)| {
                let amount = *own.get(resource)?;
                let is_beyond = match bound {
                    "minimum" => exceeds(*edge, amount),
                    _ => exceeds(amount, *edge),
                };
                let [amount, edge] = [amount, *edge].map(|it| shown(resource, it));
                is_beyond.then(|| format!("container {name} has a {resource} {what} of {amount}, and a LimitRange sets a {bound} of {edge}"))
            })
        };
        container_rules(ranges).find_map(|rule| {
            beyond(&limits, "limit", &amounts(&rule["max"]), "maximum")
                .or_else(|| beyond(&requests, "request", &amounts(&rule["min"]), "minimum"))
                .or_else(|| beyond(&requests, "request", &limits, "limit"))
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_every_form_of_a_quantity() {
        for (written, amount) in [
            (json!("250m"), 0.25),
            (json!(2), 2.0),
            (json!("1.5Gi"), 1_610_612_736.0),
            (json!("1G"), 1e9),
            (json!("12e3"), 12_000.0),
        ] {
            assert_eq!(quantity(&written), Some(amount), "{written}");
        }
        assert_eq!(quantity(&json!("lots")), None);
        assert_eq!(shown("limits.memory", 1_610_612_736.0), "1536Mi");
    }

    #[test]
    fn a_sidecar_adds_to_a_pod_and_another_init_container_does_not() {
        let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": "1"}}});
        let pod = |first| json!({"initContainers": [asking(first), sidecar], "containers": [asking("2")]});
        assert_eq!(of_pod(&pod("1"), "requests")["cpu"], 3.0);
        assert_eq!(of_pod(&pod("5"), "requests")["cpu"], 5.0);
    }
}
