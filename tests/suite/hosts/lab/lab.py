"""Hosts for tests, made of Linux namespaces, on a network of their own with no way out.

    lab.py DIR    reads a command a line, and answers each with a line. All ends when its input does.

    on N          starts host N at 10.99.0.N, with the files that it had
    off N         cuts its power
    wipe N        cuts its power, and deletes its files
    unplug N      cuts its cable on the far side of a switch, so that it does not notice
    plug N        mends that

DIR/real holds links to the real programs. DIR/ssh_config reaches the hosts' sshd, and DIR/enter N COMMAND... runs a
command on one. A host has /etc, /opt, /run and /var/{backups,lib,log} of its own, and sees the rest of the root
file system read-only. It is root only in a user namespace.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAND_INS = ["systemctl", "ctr", "containerd", "keepalived", "apt-get", "apt-cache", "modprobe", "sysctl", "swapoff"]
DO_NOTHING = ["iptables-save", "iptables-restore", "ip6tables-save", "ip6tables-restore"]
RELEASES = HERE.parents[3] / "assets/kubernetes.hcl"
# One that no release pins, to swap to.
OTHER_CONTAINERD = "2.9.0"
PATH = "/run/lab/bin:/opt/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def write_program(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def stand_in(*words: str) -> str:
    return f'exec {shlex.join([sys.executable, "-B", str(HERE / "stand_ins.py"), *words])} "$@"'


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hosts: dict[str, subprocess.Popen[str]] = {}
        self.switch = self.make_namespaces()
        self.ip("link add switch type bridge")
        self.ip("link set switch up")
        self.write_programs()
        self.write_runtimes()
        self.write_logins()

    @staticmethod
    def make_namespaces() -> subprocess.Popen[bytes]:
        command = ["unshare", "--user", "--net", "sh", "-c", "echo; exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not holder.stdout.readline():
            sys.exit("the test hosts need user namespaces")
        process = Path(f"/proc/{holder.pid}")
        # keepalived sets its scripts' groups, which only root may allow.
        if os.geteuid() != 0:
            (process / "setgroups").write_text("deny")
        (process / "uid_map").write_text(f"0 {os.geteuid()} 1")
        (process / "gid_map").write_text(f"0 {os.getegid()} 1")
        return holder

    def inside(self, *command: str) -> list[str]:
        return ["nsenter", f"--target={self.switch.pid}", "--user", "--net", "--preserve-credentials", *command]

    def ip(self, arguments: str) -> None:
        subprocess.run(self.inside("ip", *arguments.split()), check=True, env={"PATH": PATH})

    def write_programs(self) -> None:
        programs = self.folder / "bin"
        for name in STAND_INS:
            write_program(programs / name, stand_in(name))
        for name in DO_NOTHING:
            write_program(programs / name, "")
        write_program(programs / "sudo", 'shift 2; exec unshare --user --map-root-user "$@"')
        for kubernetes in (self.folder / "real").glob("v*"):
            release = self.folder / "releases" / kubernetes.name / "bin/linux"
            for architecture in ("amd64", "arm64"):
                for name in ("kubeadm", "kubelet", "kubectl"):
                    file = release / architecture / name
                    real = 'exec /run/lab/real/kubectl "$@"'
                    write_program(file, real if name == "kubectl" else stand_in(name, kubernetes.name))
                    file.with_suffix(".sha256").write_bytes(subprocess.check_output(["sha256sum", file]))

    def write_runtimes(self) -> None:
        pinned = re.findall('containerd = "(.*?)", runc = "(.*?)", cni_plugins = "(.*?)"', RELEASES.read_text())
        for containerd, runc, plugins in set(pinned):
            for architecture in ("amd64", "arm64"):
                for version in (containerd, OTHER_CONTAINERD):
                    path = f"containerd/v{version}/containerd-static-{version}-linux-{architecture}.tar.gz"
                    self.publish(path, "bin/containerd", f"CONTAINERD_VERSION={version} {stand_in('containerd')}")
                self.publish(f"runc/v{runc}/runc.{architecture}")
                self.publish(f"cni-plugins/v{plugins}/cni-plugins-linux-{architecture}-v{plugins}.tgz", "bridge")

    def publish(self, path: str, member: str | None = None, body: str = "") -> None:
        """A program, or an archive of one, with its checksum."""
        file = self.folder / "releases" / path
        write_program(file, body)
        if member:
            program = file.rename(self.folder / "program")
            with tarfile.open(file, "w:gz") as archive:
                archive.add(program, member)
        Path(f"{file}.sha256sum").write_bytes(subprocess.check_output(["sha256sum", file]))

    def write_logins(self) -> None:
        folder = self.folder
        for key in ("host_key", "user_key"):
            subprocess.run([folder / "real/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        write_program(
            folder / "enter",
            f'process=$(cat "{folder}/hosts/${{1##*.}}/process" 2>/dev/null) || {{ echo "it is off" >&2; exit 255; }}\n'
            "shift\n"
            'exec nsenter --target="$process" --user --net --mount --uts --pid="/proc/$process/ns/pid_for_children" '
            f'--preserve-credentials env -i PATH=/opt/stackctl/bin:{PATH} HOME=/run TMPDIR=/run "$@"',
        )
        (folder / "sshd_config").write_text(
            "HostKey /run/lab/host_key\nAuthorizedKeysFile /run/lab/user_key.pub\nStrictModes no\n"
            f"AuthenticationMethods publickey\nSetEnv PATH={PATH} TMPDIR=/run\n"
        )
        # Not as root, for whom sshd would want a second account to drop its privileges into.
        sshd = f"unshare --user --map-user=1000 --map-group=1000 {(folder / 'real/sshd').resolve()}"
        (folder / "ssh_config").write_text(
            f"ProxyCommand {folder}/enter %h {sshd} -i -f /run/lab/sshd_config -E /var/log/sshd\n"
            f"User admin\nIdentityFile {folder}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking accept-new\n"
            "KexAlgorithms curve25519-sha256\n"
        )

    def on(self, number: str) -> None:
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command = self.inside(*namespaces, sys.executable, "-B", str(HERE / "host.py"), str(self.folder), number)
        environment = {"PATH": PATH, "HOME": "/run", "TMPDIR": "/run"}
        host = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        self.hosts[number] = host
        if not host.stdout.readline():
            sys.exit(f"host {number} did not start")
        self.ip(f"link add port{number} type veth peer name eth0 netns {host.pid}")
        self.ip(f"link set port{number} master switch up")
        print(file=host.stdin, flush=True)
        if not host.stdout.readline():
            sys.exit(f"host {number} has no network")
        (self.folder / "hosts" / number / "process").write_text(str(host.pid))

    def off(self, number: str) -> None:
        (self.folder / "hosts" / number / "process").unlink()
        self.ip(f"link delete port{number}")
        self.hosts.pop(number).communicate()

    def wipe(self, number: str) -> None:
        self.off(number)
        shutil.rmtree(self.folder / "hosts" / number)

    def unplug(self, number: str) -> None:
        self.ip(f"link set port{number} nomaster")

    def plug(self, number: str) -> None:
        self.ip(f"link set port{number} master switch")


def main() -> None:
    lab = Lab(Path(sys.argv[1]))
    for line in sys.stdin:
        verb, number = line.split()
        getattr(lab, verb)(number)
        print("done", flush=True)
    for host in lab.hosts.values():
        host.communicate()


if __name__ == "__main__":
    main()
