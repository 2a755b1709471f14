//! Who is running stackctl, as a history and a lock name them.

use std::env;

use nix::unistd::{User, gethostname, getuid};

/// Where a CI system names whoever started the job.
const NAME_VARIABLES: [&str; 2] = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN"];
/// Those of GitLab, Jenkins, Buildkite and CircleCI.
const URL_VARIABLES: [&str; 4] = [
    "CI_JOB_URL",
    "BUILD_URL",
    "BUILDKITE_BUILD_URL",
    "CIRCLE_BUILD_URL",
];

pub(crate) fn name() -> String {
    NAME_VARIABLES
        .into_iter()
        .find_map(variable)
        .unwrap_or_else(|| {
            let user = User::from_uid(getuid()).ok().flatten();
            let user = user.map_or_else(|| getuid().to_string(), |user| user.name);
            format!("{user}@{}", gethostname().unwrap_or_default().display())
        })
}

/// The page of the CI run that this is, if it is one.
pub(crate) fn run_url() -> Option<String> {
    let of_github = || {
        let parts = ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"];
        let [server, repository, run] = parts.map(variable);
        Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
    };
    of_github().or_else(|| URL_VARIABLES.into_iter().find_map(variable))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.is_empty())
}
