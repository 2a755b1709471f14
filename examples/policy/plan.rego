# Rules for a plan. docs/guides/plans.md describes the input.
#
#   stackctl cluster plan --output json | conftest test --policy examples/policy -
package main

changes contains change if {
	some cluster in input.clusters
	some planned in cluster.changes
	change := object.union(planned, {"where": sprintf(
		"%s: %s %s",
		[cluster.name, planned.object.kind, planned.object.name],
	)})
}

resources contains resource if {
	some cluster in input.clusters
	some planned in cluster.infrastructure
	resource := object.union(planned, {"where": sprintf("%s: %s", [cluster.name, planned.address])})
}

# Of any kind of workload, and of a chart's hooks.
containers(manifest) := [container |
	walk(manifest, [path, container])
	path[count(path) - 2] in {"containers", "initContainers"}
]

deny contains message if {
	some change in changes
	some container in containers(change.after)
	not regex.match(`(:[^/:]+|@sha256:[0-9a-f]+)$`, trim_suffix(container.image, ":latest"))
	message := sprintf("%s runs %s, which is not pinned to a version", [change.where, container.image])
}

deny contains message if {
	some change in changes
	some container in containers(change.after)
	container.securityContext.privileged
	message := sprintf("%s runs the privileged container %s", [change.where, container.name])
}

deny contains message if {
	some change in changes
	change.object.kind == "StatefulSet"
	change.action in {"Delete", "Replace"}
	message := sprintf("%s would be deleted", [change.where])
}

# Terraform's planned values.
deny contains message if {
	some resource in resources
	resource.type == "tls_private_key"
	resource.after.algorithm == "RSA"
	resource.after.rsa_bits < 2048
	message := sprintf("%s has only %d bits", [resource.where, resource.after.rsa_bits])
}

# The rules above cannot see what such a component will install.
warn contains message if {
	some cluster in input.clusters
	some component in cluster.components
	component.action == "Deferred"
	message := sprintf("%s: component %s is known only after Terraform has run", [cluster.name, component.name])
}

# A plan that failed has no changes, and must not pass for that reason.
deny contains message if {
	some diagnostic in input.diagnostics
	diagnostic.severity == "Error"
	message := sprintf("the plan failed: %s", [diagnostic.message])
}
