#!/usr/bin/env python3
"""Checks the catalog against the real upstream charts. See CONTRIBUTING.md.

A case is a component's example.hcl, or a file in cases/. Each is rendered
twice, installed on one `local` control plane, planned again and removed.
"""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from read_values import ValueUse

HERE = Path(__file__).resolve().parent
COMPONENTS = HERE.parent.parent / "components"
CLUSTER = "charts"
COMPONENT_BLOCK = re.compile(r'^component "([^"]+)" \{(\}?)$', re.MULTILINE)


class CheckError(Exception):
    """A check did not hold, or a program that it needs failed."""


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        line = " ".join(map(str, command))
        raise CheckError(
            f"`{line}` exited with {result.returncode}\n{result.stdout}{result.stderr}"
        )
    return result.stdout


@dataclass
class Checker:
    stackctl: str
    helm: str
    local_charts: Path | None
    scratch: Path

    def __post_init__(self) -> None:
        self.stack = self.scratch / "stack"
        shutil.copytree(
            HERE / "cases", self.stack, ignore=shutil.ignore_patterns("*.hcl")
        )
        catalog = run(self.stackctl, "component", "catalog", "--output", "json")
        entries = json.loads(catalog)["components"]
        self.pins = {
            each["name"]: each["chart"] for each in entries if each.get("chart")
        }
        self.sources = {
            name: each["name"]
            for each in entries
            for name in [each["name"], *each.get("aliases", [])]
        }
        self.uses: dict[str, ValueUse] = {}

    def on_stack(self, *arguments: str | Path) -> str:
        return run(self.stackctl, *arguments, "--config", self.stack)

    def write_stack(self, case: str) -> None:
        """Puts a case's component blocks in the cluster; its other blocks come first."""
        first = COMPONENT_BLOCK.search(case)
        start = first.start() if first else len(case)
        cluster = (
            f'cluster "local" {{\ncluster_name = "{CLUSTER}"\n{case[start:]}\n}}\n'
        )
        (self.stack / "stack.hcl").write_text(case[:start] + cluster)

    def load(self, case: str) -> list[str]:
        """Makes the case the current stack, and returns its components' names."""
        self.write_stack(case)
        listing = json.loads(self.on_stack("component", "list", "--output", "json"))
        names = [each["name"] for each in listing["clusters"][0]["components"]]
        if self.local_charts:
            written = {match[1] for match in COMPONENT_BLOCK.finditer(case)}
            brought = [
                f'component "{name}" {{}}\n' for name in names if name not in written
            ]
            self.write_stack(
                COMPONENT_BLOCK.sub(self.with_local_chart, case + "".join(brought))
            )
        return names

    def with_local_chart(self, block: re.Match[str]) -> str:
        name, closing = block.groups()
        source = self.sources[name]
        if source not in self.pins:
            return block[0]
        return f'component "{name}" {{\nchart = {json.dumps(str(self.chart(source)))}\n{closing}'

    def chart(self, source: str) -> Path:
        """The folder of an entry's chart, which must be the pinned one."""
        pin = self.pins[source]
        if self.local_charts:
            folder = self.local_charts / source
        else:
            folder = self.scratch / "charts" / source / pin["name"]
            if not folder.exists():
                self.download(pin, folder.parent)
        if not (folder / "Chart.yaml").is_file():
            raise CheckError(f"{folder} holds no chart")
        found = yaml.safe_load(run(self.helm, "show", "chart", folder))
        if (found["name"], found["version"]) != (pin["name"], pin["version"]):
            raise CheckError(
                f"{folder} is {found['name']} {found['version']}, "
                f"but the pin is {pin['name']} {pin['version']}"
            )
        return folder

    def download(self, pin: dict[str, str], parent: Path) -> None:
        if pin["repository"].startswith("oci://"):
            reference = [f"{pin['repository']}/{pin['name']}"]
        else:
            reference = [pin["name"], "--repo", pin["repository"]]
        run(
            self.helm,
            "pull",
            *reference,
            "--version",
            pin["version"],
            "--untar",
            "--untardir",
            parent,
        )

    def render(self) -> dict[str, str]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as out:
            self.on_stack("cluster", "render", "--show-sensitive", "--out", out)
            files = (Path(out) / CLUSTER).glob("*/*.yaml")
            return {
                f"{file.parent.name}/{file.stem}": file.read_text() for file in files
            }

    def check_rendering(self, names: list[str]) -> None:
        first, second = self.render(), self.render()
        if changed := [file for file in first if first[file] != second[file]]:
            raise CheckError(
                f"rendered differently the second time: {', '.join(changed)}"
            )
        for name in names:
            if "kind:" not in first[f"components/{name}"]:
                raise CheckError(f"{name} rendered no objects")
            source = self.sources[name]
            if source in self.pins:
                use = self.uses.setdefault(
                    source, ValueUse(self.helm, self.chart(source))
                )
                use.examine(yaml.safe_load(first[f"values/{name}"]) or {})

    def check_installing(self, names: list[str]) -> None:
        try:
            self.on_stack("cluster", "apply", "--confirm")
            self.on_stack("cluster", "plan", "--detailed-exitcode")
        except CheckError:
            # Later cases need a clean cluster, but the first failure is the one to report.
            with contextlib.suppress(CheckError):
                self.on_stack("component", "delete", *names, "--confirm")
            raise
        self.on_stack("component", "delete", *names, "--confirm")

    def check_case(self, name: str, file: Path, install: bool) -> bool:
        started = time.monotonic()
        try:
            names = self.load(file.read_text())
            self.check_rendering(names)
            if install:
                self.check_installing(names)
        except CheckError as error:
            print(f"FAILED {name}: {error}", flush=True)
            return False
        print(f"ok     {name} ({time.monotonic() - started:.0f} s)", flush=True)
        return True

    def report_values(self) -> bool:
        for source, use in sorted(self.uses.items()):
            chart = f"{source} {self.pins[source]['version']}"
            if unread := use.unread():
                print(f"FAILED {chart} does not read {', '.join(unread)}")
            else:
                print(f"ok     {chart} reads all {len(use.read)} values")
        return not any(use.unread() for use in self.uses.values())


def all_cases() -> dict[str, Path]:
    examples = {
        file.parent.name: file for file in sorted(COMPONENTS.glob("*/example.hcl"))
    }
    return examples | {file.stem: file for file in sorted(HERE.glob("cases/*.hcl"))}


def main() -> int:
    cases = all_cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all if left out")
    parser.add_argument("--stackctl", default="stackctl", help="the binary to check")
    parser.add_argument("--helm", default="helm", help="the Helm program")
    parser.add_argument(
        "--charts",
        type=Path,
        help="holds a chart folder per component; else they are downloaded",
    )
    parser.add_argument(
        "--no-install", action="store_true", help="start no control plane"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in cases]:
        parser.error(f"no case {', '.join(unknown)}; there are {', '.join(cases)}")
    for program in [options.stackctl, options.helm]:
        if not shutil.which(program):
            parser.error(f"cannot find {program}")

    install = not options.no_install
    charts = options.charts.resolve() if options.charts else None
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(options.stackctl, options.helm, charts, Path(scratch))
        try:
            passed = [
                checker.check_case(name, cases[name], install)
                for name in options.cases or cases
            ]
        finally:
            if install:
                checker.write_stack("")
                checker.on_stack("cluster", "destroy", "--confirm", "--skip-components")
        return 0 if checker.report_values() and all(passed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CheckError as error:
        sys.exit(f"error: {error}")
