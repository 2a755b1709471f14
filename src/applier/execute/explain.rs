//! Why a workload failed or is not ready. Its own status says only how many pods are missing.

use anyhow::Result;
use serde_json::Value;

use crate::applier::cluster_client::ClusterClient;
use crate::kubernetes::Client;
use crate::object::{ObjectId, readiness};
use crate::secrets::Secrets;

const LOG_LINES: usize = 20;
const MOST_EVENTS: usize = 5;

/// Lines to put after the verdict. What can't be read is named, and is no error.
pub(super) async fn explain(
    cluster: &ClusterClient,
    secrets: &Secrets,
    id: &ObjectId,
    live: &Value,
) -> String {
    let (client, mut lines) = (&cluster.client.impatient(), Vec::new());
    let pod = cluster.pods_of(id, live).await.map(pod_at_fault);
    lines.extend(
        pod.as_ref()
            .err()
            .map(|error| format!("its pods cannot be read: {error:#}")),
    );
    let pod = pod.unwrap_or_default();
    if let Some((pod, reason)) = &pod {
        lines.push(format!("pod {}: {reason}", text(&pod["metadata"]["name"])));
        lines.extend(last_exit(client, pod).await);
    }
    let pod = pod
        .as_ref()
        .map(|(pod, _)| pod)
        .filter(|_| id.kind != "Pod");
    for object in [live]
        .into_iter()
        .chain(pod)
        .filter(|_| !id.namespace.is_empty())
    {
        match warnings(client, object).await {
            Ok(events) => lines.extend(events),
            Err(error) => {
                lines.push(format!("its events cannot be read: {error:#}"));
                break;
            }
        }
    }
    // Masked first, or a secret could be cut in two.
    let shown = lines
        .iter()
        .map(|line| format!("\n  {:.400}", secrets.mask(line)));
    shown.collect()
}

/// The newest that is unwell, and why it is.
fn pod_at_fault(mut pods: Vec<Value>) -> Option<(Value, String)> {
    pods.sort_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]).to_owned());
    pods.into_iter().rev().find_map(|pod| {
        let verdict = readiness::of(&ObjectId::new("", "Pod", "", ""), &pod);
        Some((pod, verdict.reason()?.to_owned()))
    })
}

/// The exit code, the message and the end of the log of the first container that has failed.
async fn last_exit(client: &Client, pod: &Value) -> Vec<String> {
    let lists =
        ["initContainerStatuses", "containerStatuses"].map(|it| pod["status"][it].as_array());
    let failed = lists.into_iter().flatten().flatten().find_map(|container| {
        let state = ["state", "lastState"]
            .into_iter()
            .find(|it| container[it]["terminated"].is_object())?;
        let exit = &container[state]["terminated"];
        (exit["exitCode"] != 0).then(|| (text(&container["name"]), exit, state == "lastState"))
    });
    let Some((container, exit, has_restarted)) = failed else {
        return Vec::new();
    };
    let (code, reason) = (
        &exit["exitCode"],
        exit["reason"].as_str().unwrap_or("Error"),
    );
    let mut lines = vec![format!(
        "container {container} ended with exit code {code} ({reason})"
    )];
    lines.extend(
        text(&exit["message"])
            .lines()
            .map(|line| format!("  {line}")),
    );
    let [namespace, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
    let path = format!(
        "/api/v1/namespaces/{namespace}/pods/{name}/log?container={container}&tailLines={LOG_LINES}&previous={has_restarted}"
    );
    match client.get_text(&path).await {
        Ok(log) if log.trim().is_empty() => lines.push("its log is empty".into()),
        Ok(log) => {
            lines.push("its log ends with:".into());
            lines.extend(log.lines().map(|line| format!("  {line}")));
        }
        Err(error) => lines.push(format!("its log cannot be read: {error:#}")),
    }
    lines
}

async fn warnings(client: &Client, object: &Value) -> Result<Vec<String>> {
    let [namespace, uid] = ["namespace", "uid"].map(|key| text(&object["metadata"][key]));
    let path = format!(
        "/api/v1/namespaces/{namespace}/events?fieldSelector=type%3DWarning,involvedObject.uid%3D{uid}"
    );
    let events: Value = serde_json::from_str(&client.get_text(&path).await?)?;
    // Their names end in their times, so they come oldest first.
    let events = events["items"].as_array().map_or(&[][..], Vec::as_slice);
    let latest = &events[events.len().saturating_sub(MOST_EVENTS)..];
    let line = |it: &Value| format!("event {}: {}", text(&it["reason"]), text(&it["message"]));
    Ok(latest.iter().map(line).collect())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
