//! A real sshd on loopback, which logs in as whoever runs the tests.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::unistd::geteuid;

use crate::support::{Project, programs};

pub(super) struct Sshd {
    pub port: u16,
    pub files: Project,
    process: Child,
}

impl Sshd {
    /// `settings` are further lines of its config.
    pub(super) fn start(settings: &str) -> Self {
        let files = Project::empty();
        let programs = programs::package("openssh", "10.5p1").join("bin");
        for key in ["host_key", "user_key"] {
            let mut command = Command::new(programs.join("ssh-keygen"));
            command
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(files.path(key));
            assert!(command.status().unwrap().success());
        }
        // The scripts that these tests run need no privileges, so they get none.
        files.write("bin/sudo", "#!/bin/sh\nshift 2\nexec \"$@\"\n");
        std::fs::set_permissions(files.path("bin/sudo"), PermissionsExt::from_mode(0o755)).unwrap();
        let port = unused_port();
        let folder = files.root().display();
        files.write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey \"{folder}/host_key\"\nPidFile none\nStrictModes no\n\
                 AuthorizedKeysFile \"{folder}/user_key.pub\"\nAuthenticationMethods publickey\nPerSourcePenalties no\n\
                 SetEnv \"PATH={folder}/bin:/usr/bin:/bin\"\n{settings}\n"
            ),
        );
        files.write(
            "ssh_config",
            format!(
                "IdentityFile \"{folder}/user_key\"\nIdentitiesOnly yes\nIdentityAgent none\n\
                 UserKnownHostsFile \"{folder}/known_hosts\"\nKexAlgorithms curve25519-sha256\n"
            ),
        );
        let key = files.read("host_key.pub");
        files.write("known_hosts", format!("[127.0.0.1]:{port} {key}"));
        let mut command = sshd(&programs, &files);
        command
            .arg("-Df")
            .arg(files.path("sshd_config"))
            .arg("-E")
            .arg(files.path("log"));
        let mut process = command.stdin(Stdio::null()).spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(
                process.try_wait().unwrap().is_none(),
                "{}",
                files.read("log")
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        Self {
            port,
            files,
            process,
        }
    }

    pub(super) fn add_client_config(&self, lines: &str) {
        self.files.write(
            "ssh_config",
            format!("{}{lines}\n", self.files.read("ssh_config")),
        );
    }

    /// A cluster whose one controller is this server.
    pub(super) fn config(&self) -> String {
        format!(
            "cluster \"bare-metal\" {{\n  network = \"bridge\"\n  ssh_config_file = {:?}\n  \
             controller \"cp-1\" {{\n    address = \"127.0.0.1\"\n    ssh_port = {}\n  }}\n}}\n",
            self.files.path("ssh_config"),
            self.port
        )
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Started by root, as in CI, sshd insists on an account to drop its privileges into. So it runs
/// in a user namespace, where root is an ordinary user of the same name.
fn sshd(programs: &Path, files: &Project) -> Command {
    if !geteuid().is_root() {
        return Command::new(programs.join("sshd"));
    }
    let home = files.root().display();
    files.write("passwd", format!("root:x:1000:1000::{home}:/bin/sh\n"));
    let mut command = Command::new("unshare");
    command
        .args(["--user", "--map-root-user", "--mount", "sh", "-c"])
        .arg(r#"mount --no-mtab --bind "$0" /etc/passwd && exec unshare --user --map-user=1000 --map-group=1000 "$@""#)
        .args([files.path("passwd"), programs.join("sshd")]);
    command
}

fn unused_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub(super) fn unused_forward_to(port: u16) -> (u16, String) {
    let local = unused_port();
    (local, format!("-L127.0.0.1:{local}:127.0.0.1:{port}"))
}
