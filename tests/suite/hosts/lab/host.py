"""The first process of a test host. It makes the host's files, and starts its services as systemctl asks.

    host.py DIR N    When it ends, with its input, the system ends all other processes of the host.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import stand_ins

OWN_FOLDERS = ["etc", "opt", "var/backups", "var/lib", "var/log"]
# As little of containerd's settings as the scripts need.
CONTAINERD_CONFIG = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.6"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
    SystemdCgroup = false
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = ""
"""


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def install(disk: Path) -> None:
    for folder in [*OWN_FOLDERS, "etc/systemd/system", "etc/containerd"]:
        (disk / folder).mkdir(parents=True)
    run("sh", "-c", 'cp -a /etc/alternatives /etc/ld.so.cache "$0" 2>/dev/null || true', disk / "etc")
    for name, text in {
        "os-release": "ID=debian\n",
        "passwd": "root:x:0:0::/run:/bin/bash\nadmin:x:1000:1000::/run:/bin/bash\n",
        "group": "root:x:0:\nadmin:x:1000:\n",
        "hosts": "127.0.0.1 localhost\n",
        "containerd/config.toml": CONTAINERD_CONFIG,
    }.items():
        (disk / "etc" / name).write_text(text)


def mount(lab: Path, disk: Path) -> None:
    shutil.rmtree(disk / "run", ignore_errors=True)
    for folder in ("lab", "systemd/system", "processes"):
        (disk / "run" / folder).mkdir(parents=True)
    (disk / "run/boot_id").write_text(str(uuid.uuid4()))
    for folder in ["run", *OWN_FOLDERS]:
        run("mount", "--no-mtab", "--bind", disk / folder, f"/{folder}")
    run("mount", "--no-mtab", "--bind", lab, "/run/lab")
    run("mount", "--no-mtab", "--bind", "/run/boot_id", "/proc/sys/kernel/random/boot_id")
    # A fresh host lacks iptables, whether or not this machine has it.
    if Path("/usr/sbin/iptables").exists() and not Path("/usr/sbin").is_symlink():
        run("mount", "--no-mtab", "-t", "tmpfs", "none", "/usr/sbin")
    run("mount", "--no-mtab", "-o", "remount,bind,ro", "/")


def serve(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as connection:
            name, command = json.loads(connection.makefile().readline())
            with open(f"/var/log/{name}", "a") as log:
                child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            (stand_ins.PROCESSES / name).write_text(str(child.pid))


def main() -> None:
    lab, number = Path(sys.argv[1]), sys.argv[2]
    disk = lab / "hosts" / number
    if not disk.exists():
        install(disk)
    mount(lab, disk)
    socket.sethostname(f"host{number}")
    print(flush=True)
    input()
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"10.99.0.{number}/24", "dev", "eth0")
    run("ip", "link", "set", "eth0", "up")
    # Nothing answers there.
    run("ip", "route", "add", "default", "via", "10.99.0.254")

    # The system then reaps the children.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(stand_ins.SERVICE_SOCKET, family=socket.AF_UNIX)
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    for unit in stand_ins.ENABLED.glob("*"):
        stand_ins.start_unit(unit.name)
    print(flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
