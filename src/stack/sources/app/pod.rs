//! The pod template: containers, their probes and their volumes.

use serde_json::{Map, Value, json};

use super::{App, filled, patched, port_value};
use crate::catalog::{Settings, alternatives};
use crate::diagnostic::Diagnostic;

const OWN_VOLUME_KINDS: [&str; 3] = ["config_map", "secret", "volume_claim"];

/// By name, in the order of first use.
type Volumes = Vec<(String, Value)>;

impl App<'_> {
    pub(super) fn pod_template(&mut self) -> Value {
        let settings = self.settings;
        let mut volumes = Volumes::new();
        let [init_containers, containers] = ["init_container", "container"].map(|kind| {
            let blocks = settings.blocks(kind).iter();
            (blocks.map(|(name, block)| self.container(name, block, &mut volumes)))
                .collect::<Vec<_>>()
        });
        let volumes: Vec<_> = (volumes.into_iter())
            .map(|(name, mut volume)| {
                volume["name"] = name.into();
                volume
            })
            .collect();
        let annotations = settings.json("pod_annotations");
        let pull_secrets: Vec<_> = (self
            .references("secret", settings, "image_pull_secrets")
            .into_iter())
        .map(|name| json!({"name": name}))
        .collect();
        let restart_policy = self.is_job().then(|| settings.text("restart_policy"));
        json!({
            "metadata": filled(json!({"labels": self.labels(), "annotations": annotations})),
            "spec": filled(json!({
                "initContainers": init_containers,
                "containers": containers,
                "volumes": volumes,
                "restartPolicy": restart_policy,
                "serviceAccountName": settings.json("service_account"),
                "nodeSelector": settings.json("node_selector"),
                "imagePullSecrets": pull_secrets,
            })),
        })
    }

    fn references(&mut self, kind: &str, block: &Settings, setting: &str) -> Vec<String> {
        let list = block.json(setting).unwrap_or_default();
        let names = list
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        (names.map(|name| self.reference(kind, name, block.place(setting)))).collect()
    }

    fn container(&mut self, name: &str, block: &Settings, volumes: &mut Volumes) -> Value {
        let ports: Vec<_> = (block.blocks("port").iter())
            .map(|(name, port)| {
                filled(json!({
                    "name": name,
                    "containerPort": port.json("container_port"),
                    "protocol": port.json("protocol"),
                    "hostPort": port.json("host_port"),
                }))
            })
            .collect();
        let mounts: Vec<_> = (block.blocks("mount").iter())
            .map(|(label, mount)| self.mount(label, mount, volumes))
            .collect();
        let mut sources = Vec::new();
        for (kind, setting, field) in [
            ("config_map", "env_from_config_maps", "configMapRef"),
            ("secret", "env_from_secrets", "secretRef"),
        ] {
            let names = self.references(kind, block, setting).into_iter();
            sources.extend(names.map(|name| json!({field: {"name": name}})));
        }
        let mut container = json!({
            "name": name,
            "image": block.json("image"),
            "imagePullPolicy": block.json("image_pull_policy"),
            "command": block.json("command"),
            "args": block.json("args"),
            "env": self.environment(block),
            "envFrom": sources,
            "ports": ports,
            "resources": block.json("resources").map(filled),
            "volumeMounts": mounts,
        });
        for (kind, probe) in block.blocks("probe") {
            container[format!("{kind}Probe")] = self.found.keep(probe_value(probe, block)).into();
        }
        patched(filled(container), block)
    }

    /// Secrets come first, so that a plain value can refer to one as `$(NAME)`.
    fn environment(&mut self, block: &Settings) -> Vec<Value> {
        let [plain, secret] = ["env", "secret_env"].map(|setting| match block.json(setting) {
            Some(Value::Object(variables)) => variables,
            _ => Map::new(),
        });
        let mut variables = Vec::new();
        for (name, source) in &secret {
            let span = block.place("secret_env");
            if plain.contains_key(name) {
                let error =
                    Diagnostic::error(format!("`{name}` is in both `env` and `secret_env`"));
                self.found.push(
                    error
                        .at(span)
                        .at(block.place("env"))
                        .help("remove one of them"),
                );
            }
            let secret = self.reference(
                "secret",
                source["secret"].as_str().unwrap_or_default(),
                span,
            );
            let key = source["key"].as_str().unwrap_or(name);
            self.check_secret_key(&secret, key, block);
            variables.push(
                json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}),
            );
        }
        let set = plain.into_iter().filter(|(_, value)| !value.is_null());
        variables.extend(set.map(|(name, value)| json!({"name": name, "value": value})));
        variables
    }

    fn check_secret_key(&mut self, secret: &str, key: &str, container: &Settings) {
        let mut own = self.settings.blocks("secret").iter();
        let own = own.find(|(label, block)| {
            self.object_name(label) == secret && block.json("patch").is_none()
        });
        if let Some(Value::Object(data)) = own.and_then(|(_, block)| block.json("data"))
            && !data.contains_key(key)
        {
            self.found.push(
                Diagnostic::error(format!("the secret `{secret}` has no key `{key}`"))
                    .at(container.place("secret_env"))
                    .suggest(key, data.keys()),
            );
        }
    }

    fn mount(&mut self, label: &str, mount: &Settings, volumes: &mut Volumes) -> Value {
        let name = self.volume(label, mount, volumes);
        filled(json!({
            "name": self.found.keep(name),
            "mountPath": mount.json("path"),
            "subPath": mount.json("sub_path"),
            "readOnly": mount.is_true("read_only").then_some(true),
        }))
    }

    /// Adds the mount's volume unless another mount has, and gives its name.
    fn volume(
        &mut self,
        label: &str,
        mount: &Settings,
        volumes: &mut Volumes,
    ) -> Result<String, Diagnostic> {
        let (kind, written) = self.volume_source(label, mount)?;
        let is_own = self
            .settings
            .blocks(kind)
            .iter()
            .any(|(own, _)| own == written);
        if kind == "volume_claim" && is_own && self.controller() == "StatefulSet" {
            return Ok(written.to_owned());
        }
        let name = self.reference(kind, written, mount.place(kind));
        let source = match kind {
            "config_map" => json!({"configMap": {"name": name}}),
            "secret" => json!({"secret": {"secretName": name}}),
            "volume_claim" => json!({"persistentVolumeClaim": {"claimName": name}}),
            "host_path" => json!({"hostPath": {"path": written}}),
            _ => json!({"emptyDir": {}}),
        };
        let is_same = |(name, known): &&(String, Value)| {
            *known == source && (kind != "empty_dir" || name == label)
        };
        if let Some((name, _)) = volumes.iter().find(is_same) {
            return Ok(name.clone());
        }
        if volumes.iter().any(|(name, _)| name == label) {
            return Err(Diagnostic::error(format!(
                "another container mounts something else as `{label}`"
            ))
            .at(&mount.span)
            .help("give this mount another label"));
        }
        volumes.push((label.to_owned(), source));
        Ok(label.to_owned())
    }

    /// What the mount names, or else the block of this app that has its label.
    fn volume_source<'m>(
        &self,
        label: &'m str,
        mount: &'m Settings,
    ) -> Result<(&'static str, &'m str), Diagnostic> {
        let mut sources: Vec<_> = (OWN_VOLUME_KINDS.into_iter().chain(["host_path"]))
            .filter_map(|kind| Some((kind, mount.text(kind)?)))
            .chain(mount.is_true("empty_dir").then_some(("empty_dir", label)))
            .collect();
        if sources.is_empty() {
            let has_label = |kind: &&str| {
                self.settings
                    .blocks(kind)
                    .iter()
                    .any(|(own, _)| own == label)
            };
            sources.extend(
                OWN_VOLUME_KINDS
                    .into_iter()
                    .filter(has_label)
                    .map(|kind| (kind, label)),
            );
        }
        let own_blocks = OWN_VOLUME_KINDS
            .iter()
            .flat_map(|kind| self.settings.blocks(kind));
        let own_labels = own_blocks
            .map(|(own, _)| own)
            .filter(|_| sources.is_empty());
        match sources[..] {
            [source] => Ok(source),
            _ => Err(
                Diagnostic::error(format!("the mount `{label}` needs exactly one source"))
                    .at(&mount.span)
                    .suggest(label, own_labels)
                    .help(format!(
                        "set {}, or give it the label of one of this app's blocks",
                        alternatives(&[
                            "config_map",
                            "secret",
                            "volume_claim",
                            "host_path",
                            "empty_dir = true"
                        ])
                    )),
            ),
        }
    }
}

fn probe_value(probe: &Settings, container: &Settings) -> Result<Value, Diagnostic> {
    let mut value = filled(json!({
        "initialDelaySeconds": probe.json("initial_delay_seconds"),
        "periodSeconds": probe.json("period_seconds"),
        "timeoutSeconds": probe.json("timeout_seconds"),
        "failureThreshold": probe.json("failure_threshold"),
    }));
    if let Some(command) = probe.json("command") {
        value["exec"] = json!({"command": command});
        return Ok(value);
    }
    let mut names = container
        .blocks("port")
        .iter()
        .map(|(name, _)| name.as_str());
    let port = probe.text("port").or(names.clone().next()).ok_or_else(|| {
        Diagnostic::error("this probe has no port to try")
            .at(&probe.span)
            .help("set `port` or `command`, or give the container a `port` block")
    })?;
    if port_value(port).is_string() && !names.clone().any(|name| name == port) {
        return Err(
            Diagnostic::error(format!("the container has no port `{port}`"))
                .at(probe.place("port"))
                .suggest(port, &mut names),
        );
    }
    match probe.text("path") {
        Some(path) => value["httpGet"] = json!({"path": path, "port": port_value(port)}),
        None => value["tcpSocket"] = json!({"port": port_value(port)}),
    }
    Ok(value)
}
