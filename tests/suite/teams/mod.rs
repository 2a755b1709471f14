//! A company's secrets and rights: generated Secrets, lesser identities, being on call, and pull requests.

mod generated;
mod lesser_rights;
mod on_call;
mod permissions;
mod previews;
mod workflow;

use serde_json::json;

use crate::support::{Outcome, Project, Server};

/// A service account of the test's own, with no rights yet.
struct Account<'a> {
    server: &'a Server,
    name: String,
    home: Project,
}

impl<'a> Account<'a> {
    fn new(server: &'a Server, role: &str) -> Self {
        let name = format!("{}-{role}", server.namespace);
        server.kubectl(&format!("create serviceaccount {name} --namespace default"));
        let token = server.kubectl(&format!("create token {name} --namespace default"));
        let mut config: serde_json::Value = server
            .kubectl("config view --raw --output json")
            .parse()
            .unwrap();
        config["users"][0]["user"] = json!({"token": token.trim()});
        let home = Project::empty();
        home.write("kubeconfig", config.to_string());
        Self { server, name, home }
    }

    fn bound_to(self, cluster_role: &str) -> Self {
        let name = &self.name;
        self.server.kubectl(&format!(
            "create clusterrolebinding {name}-{cluster_role} --clusterrole {cluster_role} --serviceaccount default:{name}"
        ));
        self.await_right("list configmaps");
        self
    }

    /// With what `cluster permissions` prints for the project.
    fn allowed_to(self, job: &str, project: &Project) -> Self {
        let command = format!(
            "cluster permissions --for {job} --service-account default/{}",
            self.name
        );
        // The objects name their own namespaces.
        let printed = project.succeeds(&command).stdout;
        self.server
            .kubectl_with("apply --namespace '' --filename -", &printed);
        self.await_right("get leases --namespace stackctl-system");
        self
    }

    fn await_right(&self, right: &str) {
        crate::support::eventually("the account has its rights", || {
            self.kubectl(&format!("auth can-i {right}")).code == Some(0)
        });
    }

    fn kubectl(&self, arguments: &str) -> Outcome {
        let mut command = self.server.command("kubectl", arguments);
        Outcome::of(command.env("KUBECONFIG", self.home.path("kubeconfig")))
    }

    fn run(&self, project: &Project, arguments: &str) -> Outcome {
        Outcome::of(
            project
                .command(arguments)
                .env("KUBECONFIG", self.home.path("kubeconfig")),
        )
    }
}

/// Writes a stack that takes its cluster from KUBECONFIG.
fn configure(project: &Project, server: &Server, components: &str) {
    let components = components.replace("NAMESPACE", &server.namespace);
    project.write(
        "stack.hcl",
        format!("cluster \"self-managed\" {{\n{components}\n}}\n"),
    );
}

fn as_administrator(server: &Server, project: &Project, arguments: &str) -> Outcome {
    Outcome::of(
        project
            .command(arguments)
            .env("KUBECONFIG", server.kubeconfig()),
    )
}
