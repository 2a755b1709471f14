"""Stand-ins for the programs that need a machine of their own. Each notes its call in DIR/calls.

The stand-in for kubeadm hands on to the real one, without the checks that ask the container runtime. "Containers"
are plain processes of the real etcd and control plane. keepalived, containerd's settings and etcdutl are real where
DIR/real has them.
"""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

LAB = Path("/run/lab")
REAL = LAB / "real"
PROCESSES = Path("/run/processes")
ENABLED = Path("/etc/systemd/enabled")
IMAGES = Path("/var/lib/images")
SERVICE_SOCKET = "/run/services"
CONTAINERS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
UNITS_THAT_RUN = ["kubelet.service", "stackctl-keepalived.service"]


def note(*words: str) -> None:
    with open(LAB / "calls", "a") as calls:
        calls.write(f"{socket.gethostname()} {' '.join(words)}\n")


def process_of(name: str) -> int | None:
    try:
        process = int((PROCESSES / name).read_text())
        os.kill(process, 0)
    except (OSError, ValueError):
        return None
    return process


def start(name: str, command: list[str]) -> None:
    """The host's first process starts it, so that it outlives its caller and holds none of its locks."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SERVICE_SOCKET)
        connection.sendall(f"{json.dumps([name, command])}\n".encode())
        connection.recv(1)


def stop(name: str, how: signal.Signals = signal.SIGKILL) -> None:
    if process := process_of(name):
        os.kill(process, how)
    while process and process_of(name) == process:
        time.sleep(0.02)


def command_of(unit: str) -> list[str]:
    text = Path("/etc/systemd/system", unit).read_text().replace("\\\n", " ")
    return shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1].removeprefix("/usr/sbin/"))


def start_unit(unit: str) -> None:
    if unit in UNITS_THAT_RUN and not process_of(unit):
        start(unit, command_of(unit))
    elif unit == "stackctl-snapshot.service":
        subprocess.run(command_of(unit), check=True)


def systemctl(arguments: list[str]) -> None:
    verb, *names = [word for word in arguments if not word.startswith("-")]
    now = "--now" in arguments
    for unit in [name if "." in name else f"{name}.service" for name in names]:
        if verb == "enable":
            ENABLED.mkdir(exist_ok=True)
            (ENABLED / unit).touch()
        if verb == "disable":
            (ENABLED / unit).unlink(missing_ok=True)
        if verb in ("stop", "restart") or (verb == "disable" and now):
            stop(unit, signal.SIGTERM)
        if verb == "reload-or-restart" and (process := process_of(unit)):
            os.kill(process, signal.SIGHUP)
        if verb in ("start", "restart", "reload-or-restart") or (verb == "enable" and now):
            start_unit(unit)


def kubeadm(arguments: list[str]) -> None:
    version, *arguments = arguments
    real = str(REAL / version / "kubeadm")
    if arguments[:3] == ["config", "images", "pull"]:
        with IMAGES.open("a") as images:
            subprocess.run([real, "config", "images", "list", *arguments[3:]], stdout=images, check=True)
        return
    if arguments[0] in ("init", "join", "upgrade") and arguments[1] != "phase":
        arguments.append("--skip-phases=preflight")
    if arguments[0] == "reset":
        for name in ["kubelet.service", *CONTAINERS]:
            stop(name)
    os.execv(real, [real, *arguments])


def kubelet(arguments: list[str]) -> None:
    import fake_kubelet  # Slow to load, and no other stand-in needs it.

    fake_kubelet.run(arguments[0])


def ctr(arguments: list[str]) -> None:
    running = {f"{name}.{process}": name for name in CONTAINERS if (process := process_of(name))}
    match arguments[2:]:
        case ["images", "list", "-q"]:
            print(IMAGES.read_text() if IMAGES.exists() else "", end="")
        case ["containers", "list", "-q", selector]:
            print(*(container for container, name in running.items() if f"=={name}," in selector), sep="\n")
        case ["tasks", "list"]:
            print(*(f"{container} 0 RUNNING" for container in running), sep="\n")
        case ["tasks", "kill", "--signal", _, container]:
            stop(running[container])
        case ["tasks", "exec", "--exec-id", _, container, program, *rest] if container in running:
            os.execv(REAL / program, [program, *rest])
        case ["run", "--rm", "--mount", _, image, _, program, *rest] if image in IMAGES.read_text().split():
            # Only an etcd that has etcdutl can move revisions on.
            if not (REAL / "etcdutl").exists() and "--bump-revision" in rest:
                rest = rest[: rest.index("--bump-revision")]
            os.execv(REAL / program, [program, *rest])
        case _:
            sys.exit(f"the stand-in for ctr cannot do {arguments}")


def containerd(arguments: list[str]) -> None:
    if (REAL / "containerd").exists():
        os.execv(REAL / "containerd", ["containerd", *arguments])
    elif arguments == ["--version"]:
        print("containerd stand-in", os.environ.get("CONTAINERD_VERSION", "1.7.28"))
    else:
        print(Path(arguments[1] if arguments[0] == "--config" else "/etc/containerd/config.toml").read_text(), end="")


def apt_get(arguments: list[str]) -> None:
    if "iptables" in arguments:
        Path("/opt/bin").mkdir(exist_ok=True)
        Path("/opt/bin/iptables").symlink_to(LAB / "bin/iptables-save")


def keepalived(arguments: list[str]) -> None:
    logging = [] if "--config-test" in arguments else ["--log-console", "--no-syslog"]
    libraries = [*REAL.glob("debian/lib/*-linux-gnu"), *REAL.glob("debian/usr/lib/*-linux-gnu")]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    os.execve(REAL / "keepalived", ["keepalived", *arguments, *logging], environment)


def main() -> None:
    name, *arguments = sys.argv[1:]
    proxy = [f"through {os.environ['https_proxy']}"] if "https_proxy" in os.environ else []
    note(name, *arguments, *proxy)
    # A test makes this file to have one call fail.
    failing = LAB / "fail"
    if failing.exists() and failing.read_text() in " ".join([name, *arguments]):
        failing.unlink()
        sys.exit(f"{name} fails, as the test wants")
    programs = {program.__name__: program for program in (systemctl, kubeadm, kubelet, ctr, containerd, keepalived)}
    programs["apt-get"] = apt_get
    if name in programs:
        programs[name](arguments)


if __name__ == "__main__":
    main()
