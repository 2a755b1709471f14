//! A plan as JSON. Its fields are a promise: add, and never rename.

use serde_json::{Value, json};

use super::{Detail, View};
use crate::plan::{ClusterPlan, Finding, ObjectChange};

impl View<'_> {
    pub(crate) fn json(&self) -> Value {
        let clusters = self.plan.clusters.iter();
        let mut document = json!({"digest": self.plan.digest(), "warnings": self.plan.warnings});
        document["clusters"] = clusters.map(|cluster| self.cluster_json(cluster)).collect();
        document
    }

    fn cluster_json(&self, cluster: &ClusterPlan) -> Value {
        let obstacles = (cluster.infrastructure.objects.iter())
            .map(|it| json!({"component": null, "action": it.action, "object": it.object}));
        let resources = cluster.units().flat_map(|unit| {
            unit.resources.iter().map(|change| {
                let mut document = json!(change);
                document["component"] = json!(unit.component);
                document
            })
        });
        let warnings = cluster.findings.iter().map(|it| it.as_warning().message);
        let target = cluster.target.as_ref();
        let changes = cluster.components.iter().flat_map(|component| {
            let changes = component.objects.iter();
            changes.map(|change| change_json(component.name(), change, self.detail))
        });
        let components = cluster.components.iter().map(|component| {
            json!({
                "name": component.component,
                "action": component.action,
                "version": component.version,
                "previousVersion": component.previous_version,
                "keptBecause": component.kept_because,
                "mayRenderAgain": component.may_render_again,
                "notes": component.notes,
                "values": component.values,
            })
        });
        let restarts = cluster.components.iter().flat_map(|unit| {
            (unit.restarts.iter()).map(|it| json!({"component": unit.component, "object": it.object, "config": it.config, "downtime": it.downtime}))
        });
        let mut document = json!({
            "name": cluster.name,
            "digest": cluster.digest(),
            "rights": cluster.rights,
            "target": target.map(|(context, server)| json!({"context": context, "server": server})),
            "infrastructure": resources.collect::<Value>(),
            "infrastructureAction": cluster.infrastructure.action,
            "components": components.collect::<Value>(),
            "postponedBecause": cluster.postponed_because,
            "notes": cluster.notes,
            "restarts": restarts.collect::<Value>(),
            "warnings": warnings.collect::<Value>(),
            "findings": cluster.findings.iter().map(finding_json).collect::<Value>(),
        });
        document["changes"] = obstacles.chain(changes).collect();
        document
    }
}

pub(crate) fn change_json(component: &str, change: &ObjectChange, detail: Detail) -> Value {
    let mut document = json!({
        "component": component,
        "action": change.action,
        "object": change.object,
        "checked": change.checked,
        "adopted": change.adopted_from.is_some(),
        "notes": change.notes,
    });
    if let Some(event) = &change.hook {
        document["hook"] = json!(event);
    }
    if detail != Detail::Summary {
        let fields = change.fields();
        // A new schema is thousands of fields, and `after` has it.
        let listed = (fields.iter()).filter(|field| !(change.is_new() && field.is_in_schema()));
        document["fields"] = listed.map(|field| json!(field)).collect();
        document["before"] = json!(change.before);
        document["after"] = json!(change.after);
    }
    document
}

pub(crate) fn finding_json(finding: &Finding) -> Value {
    let help = &finding.diagnostic.help;
    json!({
        "check": finding.check,
        "severity": if finding.is_error() { "Error" } else { "Warning" },
        "component": finding.component,
        "object": finding.object,
        "message": finding.diagnostic.message,
        "help": (!help.is_empty()).then(|| help.join("\n")),
        "needs": finding.needs,
    })
}
