//! The newest state of the objects in one collection, kept current by a watch.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;
use tokio::sync::watch;

use super::Client;

const PAUSE_BEFORE_RECONNECTING: Duration = Duration::from_millis(300);
/// A connection that died in silence is given up after this long.
const LONGEST_WATCH: Duration = Duration::from_secs(30);

type ByName = HashMap<String, Value>;

/// Objects by name. They may be older than the reader's last write: compare UID and generation.
pub type Watch = watch::Receiver<ByName>;

impl Client {
    /// Watches until the last clone of the result is dropped. `keep` cuts an object down to what is
    /// worth holding in memory.
    pub fn watch(&self, collection: &str, label_selector: &str, keep: fn(Value) -> Value) -> Watch {
        // Version 0 starts with the present state of every object, from the server's cache.
        let chosen = [("labelSelector", label_selector), ("resourceVersion", "0")];
        self.watch_by(collection, label_selector, chosen, keep)
    }

    /// Misses nothing that has happened to one object since it was `known`, its deletion included.
    pub fn watch_since(&self, collection: &str, known: &Value, keep: fn(Value) -> Value) -> Watch {
        let text = |key| known["metadata"][key].as_str().unwrap_or_default();
        let name = format!("metadata.name={}", text("name"));
        let chosen = [
            ("fieldSelector", &*name),
            ("resourceVersion", text("resourceVersion")),
        ];
        self.watch_by(collection, "", chosen, keep)
    }

    fn watch_by(
        &self,
        collection: &str,
        label_selector: &str,
        chosen: [(&str, &str); 2],
        keep: fn(Value) -> Value,
    ) -> Watch {
        let (sender, objects) = watch::channel(ByName::new());
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("watch", "true")
            .extend_pairs(chosen)
            .finish();
        let address = format!("{collection}?{query}");
        let (client, collection, selector) = (
            self.clone(),
            collection.to_owned(),
            label_selector.to_owned(),
        );
        tokio::spawn(async move {
            let forever = async {
                loop {
                    let follow = follow(&client, &address, &sender, keep);
                    // Whoever waits has a deadline, and reads the object itself when that passes.
                    let _ = tokio::time::timeout(LONGEST_WATCH, follow).await;
                    tokio::time::sleep(PAUSE_BEFORE_RECONNECTING).await;
                    // A list catches up where watches keep failing, and renews a login that has expired.
                    for item in client
                        .list(&collection, &selector)
                        .await
                        .unwrap_or_default()
                    {
                        if let Ok(object) = item.parse() {
                            sender.send_modify(|objects| {
                                drop(objects.insert(item.name, keep(object)))
                            });
                        }
                    }
                }
            };
            tokio::select! {
                () = sender.closed() => {}
                () = forever => {}
            }
        });
        objects
    }
}

async fn follow(
    client: &Client,
    address: &str,
    sender: &watch::Sender<ByName>,
    keep: fn(Value) -> Value,
) -> Result<()> {
    let request = http::Request::get(address).body(Vec::new())?;
    let mut lines = std::pin::pin!(client.connection().request_stream(request).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let Some(name) = event["object"]["metadata"]["name"]
            .as_str()
            .map(str::to_owned)
        else {
            break;
        };
        // A deleted object stays, in its last state: a Job may remove itself as it completes.
        let mut object = keep(event["object"].take());
        if event["type"] == "DELETED" {
            object["metadata"]["deletionTimestamp"] = client.now().to_string().into();
        }
        sender.send_modify(|objects| drop(objects.insert(name, object)));
    }
    Ok(())
}
