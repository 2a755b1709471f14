"""Packs local programs as the container images that kubeadm expects, so that hosts need no registry.

Usage: images.py ROOTFS ETCD_BIN KUBERNETES_BIN...
"""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

Files = dict[str, Path | bytes]

ETCD_IMAGE = "registry.k8s.io/etcd:3.5.16-0"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
IPTABLES_LIBRARIES = [
    "xtables",
    "libm.so.6",
    "libmnl.so.0",
    "libnftnl.so.11",
    "libxtables.so.12",
    "libnetfilter_conntrack.so.3",
    "libnfnetlink.so.0",
]
# Go's garbage collector is costly under emulation, so trade memory for it.
ENVIRONMENT = ["PATH=/usr/sbin:/usr/bin:/bin", "GOGC=800", "GOMEMLIMIT=1GiB"]
BUSYBOX: Files = {"bin/busybox": Path("/bin/busybox")}
# The CoreDNS that can be installed is too old for kubeadm's Corefile, and there is no upstream resolver.
COREFILE = b""".:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa
}
"""


def archive(files: Files) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
        for name, content in files.items():
            if isinstance(content, Path):
                tar.add(content, name)
            else:
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def write_image(root: Path, tag: str, files: Files, entrypoint: list[str] | None = None) -> None:
    layer = archive(files)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ENVIRONMENT, "Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    image: Files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    name = tag.split("/")[-1].replace(":", "-")
    (root / "images" / f"{name}.tar").write_bytes(archive(image))


def c_library(root: Path) -> Files:
    return {
        "lib64/ld-linux-x86-64.so.2": root / LIBRARIES / "ld-linux-x86-64.so.2",
        f"{LIBRARIES}/libc.so.6": root / LIBRARIES / "libc.so.6",
    }


def iptables(root: Path) -> Files:
    files: Files = {"etc/protocols": Path("/etc/protocols")}
    for program in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            files[f"usr/sbin/{program}{suffix}"] = root / "usr/sbin/xtables-nft-multi"
    for name in IPTABLES_LIBRARIES:
        files[f"{LIBRARIES}/{name}"] = root / LIBRARIES / name
    return files


def shell(command: str) -> list[str]:
    return ["/bin/busybox", "sh", "-c", command, "sh"]


def write_kubernetes_images(root: Path, programs: Path) -> None:
    def kubeadm(*arguments: str) -> str:
        return subprocess.check_output([programs / "kubeadm", *arguments], text=True).strip()

    version = kubeadm("version", "-o", "short")
    for tag in kubeadm("config", "images", "list", "--kubernetes-version", version).split():
        name = tag.split("/")[-1].split(":")[0]
        if name == "pause":
            # Before an upgrade, kubeadm runs `pause -v` as a Job.
            write_image(root, tag, BUSYBOX, shell('[ "$1" = -v ] || exec busybox sleep 2147483647'))
        elif name == "coredns":
            files: Files = {"coredns": programs / name, "Corefile": COREFILE, **BUSYBOX}
            write_image(root, tag, files, shell("exec /coredns -conf /Corefile"))
        elif name == "kube-proxy":
            write_image(root, tag, {f"usr/local/bin/{name}": programs / name, **c_library(root), **iptables(root)})
        elif name != "etcd":
            write_image(root, tag, {f"usr/bin/{name}": programs / name, **c_library(root)})


def main() -> None:
    root, etcd, *releases = map(Path, sys.argv[1:])
    (root / "images").mkdir()
    for programs in releases:
        write_kubernetes_images(root, programs)
    write_image(root, ETCD_IMAGE, {"usr/bin/etcd": etcd / "etcd", "usr/bin/etcdctl": etcd / "etcdctl", **c_library(root)})
    write_image(root, "example.test/busybox:1", BUSYBOX, ["/bin/busybox"])


if __name__ == "__main__":
    main()
