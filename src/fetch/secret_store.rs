//! Runs a secret store's own program, which finds the user's login in its usual ways.

use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::Network;
use crate::config::StoreRequest;
use crate::diagnostic::{Diagnostic, MissingInput};
use crate::interrupt;

/// In the terminal's own process group, so that it can ask for a PIN or a second factor.
pub(super) async fn read(
    request: &StoreRequest,
    network: Network,
) -> Result<Arc<[u8]>, Diagnostic> {
    if network == Network::Never {
        let offline = request.refusal("this command stays offline");
        return Err(offline.lacking(MissingInput::Key));
    }
    let program = which::which(&request.program).map_err(|_| {
        let absent = request.refusal(format!("there is no `{}` on PATH", request.program));
        absent
            .help("stackctl reads each store with that store's own program; install it, and log in")
            .lacking(MissingInput::Program)
    })?;
    let mut command = Command::new(program);
    command.args(&request.arguments).envs(&request.environment);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = interrupt::or_interrupted(running).await;
    let output = (output.and_then(|it| Ok(it?))).map_err(|error| request.refusal(error))?;
    match output.status.success() {
        true => Ok(output.stdout.into()),
        false => Err(request.failure(&String::from_utf8_lossy(&output.stderr))),
    }
}
