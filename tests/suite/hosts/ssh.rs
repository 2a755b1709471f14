//! The system's ssh against a real sshd. Only scripts that leave the machine as it is are run.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use stackctl::kubeadm::Host;
use stackctl::kubeadm::remote::{Moment, Remote};
use stackctl::kubeadm::script::Script;
use stackctl::kubeadm::ssh::HostKeyRefused;

use super::sshd::{Sshd, unused_forward_to};
use super::world::spec;

fn remote(server: &Sshd) -> (Remote, Host) {
    let remote = Remote::new(spec(&server.config())).unwrap();
    let host = remote.spec.hosts[0].clone();
    (remote, host)
}

fn attended(server: &Sshd) -> (Remote, Host) {
    let mut spec = spec(&server.config());
    spec.is_attended = true;
    let host = spec.hosts[0].clone();
    (Remote::new(spec).unwrap(), host)
}

#[tokio::test]
async fn at_a_terminal_a_new_host_key_is_remembered_and_a_changed_one_is_refused() {
    let server = Sshd::start("");
    server.add_client_config("StrictHostKeyChecking no");
    server.files.write("known_hosts", "");
    let (remote, host) = attended(&server);

    let facts = remote.facts(&host, Moment::Now).await.unwrap();
    assert!(facts.processors > 0 && facts.memory_kilobytes > 0 && facts.identity.is_none());
    assert_eq!(facts.architecture, std::env::consts::ARCH);
    assert_eq!(server.files.read("known_hosts").lines().count(), 1);

    let other_key = format!(
        "[127.0.0.1]:{} {}",
        server.port,
        server.files.read("user_key.pub")
    );
    server.files.write("known_hosts", other_key);
    let error = remote.facts(&host, Moment::Now).await.err().unwrap();
    assert!(
        error.to_string().contains("host key has changed"),
        "{error}"
    );
    let error = remote
        .await_boot(&host, |_| panic!("it must not wait"))
        .await
        .unwrap_err();
    assert!(error.is::<HostKeyRefused>());
}

#[tokio::test]
async fn a_config_that_refuses_unknown_keys_is_obeyed() {
    let server = Sshd::start("");
    server.add_client_config("StrictHostKeyChecking yes");
    server.files.write("known_hosts", "");
    let (remote, host) = attended(&server);
    let error = remote.facts(&host, Moment::Now).await.err().unwrap();
    assert!(error.is::<HostKeyRefused>(), "{error}");
}

#[tokio::test]
async fn the_users_aliases_and_jump_hosts_apply() {
    let server = Sshd::start("LogLevel VERBOSE");
    let port = server.port;
    server.add_client_config(&format!(
        "Host inner\n  ProxyJump outer\nHost inner outer\n  HostName 127.0.0.1\n  Port {port}\n  StrictHostKeyChecking accept-new"
    ));
    // ssh hands the config's path to its jump command unquoted, and this folder's has spaces.
    let plain = tempfile::NamedTempFile::new().unwrap();
    std::fs::copy(server.files.path("ssh_config"), &plain).unwrap();
    let (mut remote, mut host) = remote(&server);
    remote.ssh.config_file = Some(plain.path().to_owned());
    (host.address, host.ssh_port) = ("inner".into(), None);

    remote.facts(&host, Moment::Now).await.unwrap();
    assert_eq!(
        server
            .files
            .read("log")
            .matches("Accepted publickey")
            .count(),
        2
    );
}

#[tokio::test]
async fn inputs_arrive_as_text_and_never_in_a_command() {
    let commands = tempfile::NamedTempFile::new().unwrap();
    let record = format!(
        "echo \"$SSH_ORIGINAL_COMMAND\" >>{}",
        commands.path().display()
    );
    let server = Sshd::start(&format!(
        "ForceCommand {record}; eval \"$SSH_ORIGINAL_COMMAND\""
    ));
    let (remote, host) = remote(&server);
    let text = format!(
        "hunter2 '\"; $(touch '{0}') `touch '{0}'` \\ \n * é\n",
        server.files.path("ran").display()
    );
    let file = "a b;$(x)/lock";

    let script = Script::question("lock")
        .input("LOCK_FILE", server.files.path(file).display())
        .input("HOLDER", &text);
    let _held = remote.ssh.hold(&host, script, None).await.unwrap();

    assert_eq!(server.files.read(file), text);
    assert!(!server.files.path("ran").exists());
    let commands = std::fs::read_to_string(commands).unwrap();
    assert!(
        commands.starts_with("bash -c") && !commands.contains("hunter2"),
        "{commands}"
    );
}

#[tokio::test]
async fn a_second_run_is_told_who_holds_the_lock_until_that_one_ends() {
    let server = Sshd::start("");
    let (remote, _) = remote(&server);
    let file = server.files.path("run.lock").display().to_string();

    let first = remote.lock(&file).await.unwrap();
    let refusal = format!("{:#}", remote.lock(&file).await.err().unwrap());
    assert!(refusal.contains("another run holds the lock"), "{refusal}");
    assert!(
        refusal.contains(&format!("(process {})", std::process::id())),
        "{refusal}"
    );
    drop(first);
    remote.lock(&file).await.unwrap();
}

#[tokio::test]
async fn a_tunnel_carries_bytes_to_the_hosts_own_loopback() {
    let behind = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Sshd::start("");
    let (remote, host) = remote(&server);
    let (port, forward) = unused_forward_to(behind.local_addr().unwrap().port());

    let _held = remote
        .ssh
        .hold(&host, Script::question("tunnel"), Some(&forward))
        .await
        .unwrap();
    TcpStream::connect(("127.0.0.1", port))
        .unwrap()
        .write_all(b"through")
        .unwrap();
    let mut received = String::new();
    behind
        .accept()
        .unwrap()
        .0
        .read_to_string(&mut received)
        .unwrap();
    assert_eq!(received, "through");
}

#[tokio::test]
async fn an_upload_gets_its_name_only_with_the_right_checksum() {
    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let server = Sshd::start("");
    let (remote, host) = remote(&server);
    let file = server.files.path("programs/kubeadm");
    let upload = |content: &str| {
        let script = Script::question("upload")
            .using("checksums")
            .input("FILE", file.display());
        remote.ssh.run(
            &host,
            script
                .input("SHA256", SHA256_OF_ABC)
                .payload(content.into()),
            |_| {},
        )
    };

    let error = upload("ab").await.unwrap_err().to_string();
    assert!(
        error.contains(&format!("should have {SHA256_OF_ABC}")),
        "{error}"
    );
    assert_eq!(
        std::fs::read_dir(server.files.path("programs"))
            .unwrap()
            .count(),
        0
    );
    upload("abc").await.unwrap();
    assert_eq!(server.files.read("programs/kubeadm"), "abc");
}
